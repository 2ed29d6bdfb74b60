# A profile names what its stages range over, and gives each notebook's parameters. A name that the notebook lacks is
# an error. The last line chooses the profile.
mini: &mini
  name: mini
  generators: [mini-wan, mini-ltx]
  backbones: [mini-wan, mini-ltx, mini-videomae] # probed on each of `datasets`
  datasets: [voe, voe-360]
  simulated: [voe, voe-360, parabolas]
  downloads: []
  illustrated: [voe] # by notebook 00
  sampled: [mini-wan, mini-ltx] # and checked against the simulator
  main_job: [tasks@mini-voe, fidelity@mini-mini-wan, heatmap@mini-mini-wan-voe] # make heatmap
  00_tasks: {scenes: null, seeds: 20}
  01_inversion_fidelity: {dataset: voe, steps: 20, published_steps: 100, count: 16, step_counts: [5, 10, 20, 40]}
  02_probe_heatmaps: {protocol: ours, scenes: null, steps: 20, integrator: euler, seeds: null}
  13_summary: {}

paper: &paper
  name: paper
  generators: [wan-1.3b, cogvideox-2b, ltx-2b]
  backbones: [wan-1.3b, cogvideox-2b, ltx-2b, vjepa2-vitl, vjepa2-vitg, videomae-large, videomae-giant]
  datasets: [intphys, inflevel]
  simulated: []
  downloads: [intphys, inflevel, phyworld]
  illustrated: []
  sampled: []
  main_job: [heatmap@paper-wan-1.3b-intphys]
  01_inversion_fidelity: {dataset: intphys, steps: 20, published_steps: 100, count: 8, step_counts: [10, 20, 40]}
  02_probe_heatmaps: {protocol: ours, scenes: null, steps: 100, integrator: euler, seeds: null}
  13_summary: {}

# The folder of a copy of your own, which is only read. With null, the dataset is downloaded to data/downloads.
copies: {intphys: null, inflevel: null, phyworld: null}

profile: *mini # or *paper
