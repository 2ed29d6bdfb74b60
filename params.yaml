# A profile names its backbones, and gives each notebook's parameters. A name that the notebook lacks is an error.
mini: &mini
  name: mini
  backbones: [mini-wan]
  00_tasks: {scenes: null, seeds: 20}
  01_inversion_fidelity: {dataset: voe, steps: 20, published_steps: 100, count: 16, step_counts: [5, 10, 20, 40]}
  02_probe_heatmaps: {dataset: voe, scenes: null, steps: 20, integrator: euler, seeds: 20}

profile: *mini
