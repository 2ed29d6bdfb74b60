# A profile names what its stages range over, and gives each notebook's parameters. A name that the notebook lacks is
# an error. The last line chooses the profile.
mini: &mini
  name: mini
  generators: [mini-wan, mini-cogvideox, mini-ltx]
  backbones: [mini-wan, mini-cogvideox, mini-ltx, mini-videomae] # probed on each of `datasets`
  datasets: [voe, voe-360]
  simulated: [voe, voe-360, parabolas]
  downloads: []
  illustrated: [voe] # by notebook 00
  sampled: [mini-wan, mini-cogvideox, mini-ltx] # and checked against the simulator
  stepped: [mini-wan] # by notebook 05
  prompted: [mini-wan] # by notebook 06
  tuned: [mini-wan] # by notebook 07
  controlled: [mini-wan, mini-cogvideox, mini-ltx] # by notebook 09
  steered: [mini-wan] # by notebook 10
  main_job: [tasks@mini-voe, fidelity@mini-mini-wan, heatmap@mini-mini-wan-voe] # make heatmap
  00_tasks: {scenes: null, seeds: 20}
  01_inversion_fidelity: {dataset: voe, steps: 20, published_steps: 100, count: 16, step_counts: [5, 10, 20, 40]}
  02_probe_heatmaps: {protocol: ours, scenes: null, steps: 20, integrator: euler, seeds: null, located: 32}
  03_interventions: {dataset: voe, scenes: null, count: 36, steps: 20, integrator: heun, alphas: [0.25, 0.5, 1.0]}
  04_width_trend: {dataset: voe-360, widths: [32, 64, 128, 192], training_seeds: 3, training_steps: 1600}
  05_steps_and_heun:
    dataset: voe-360
    step_counts: [2, 4, 10, 20, 40, 60, 80, 100]
    coarse: 20
    count: 16
    call_counts: [4, 10, 20, 30, 40, 50, 60, 80, 100]
    seeds: 20
  06_physis_lang_captions:
    captioner: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
    writer: HuggingFaceTB/SmolLM2-360M-Instruct
    url: null
    split: [3, 6, 8]
    frames: 4
    sentences: 1
    iterations: 6
    count: 120
    rated: 16
    dataset: voe-360
    steps: 20
  07_physis_lang_training:
    simulated: [192, 3000, 240, 72]
    added: 96
    recipe: {steps: 150, batch: 16, rank: 16, alpha: 32, lr: 0.0005}
    repeats: 3
    dataset: voe-360
    steps: 20
    student: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
    lessons: [48, 16, 3]
  08_physical_parameters: {dataset: parabolas, targets: [x0, y0, vx0, vy0], scenes: null, steps: 20, seeds: 20}
  09_controls: {dataset: voe, scenes: null, steps: 20, seeds: 20, permutations: 199}
  10_know_to_show: {dataset: voe-360, count: 200, development: 40, candidates: 4, alphas: [0.03, 0.1, 0.3], steps: 20}
  12_speed: {parts: null, repeats: 3}
  13_summary: {dataset: voe-360, regressed: parabolas}

paper: &paper
  name: paper
  generators: &generators [wan-1.3b, cogvideox-2b, ltx-2b]
  backbones: &backbones [wan-1.3b, cogvideox-2b, ltx-2b, vjepa2-vitl, vjepa2-vitg, videomae-large, videomae-giant]
  datasets: [intphys, inflevel]
  simulated: []
  downloads: [intphys, inflevel, phyworld]
  illustrated: []
  sampled: []
  stepped: [wan-1.3b]
  prompted: [wan-1.3b]
  tuned: [] # it needs a gallery of your own: see docs/training.md
  controlled: *generators
  steered: [] # its measure is the simulator's
  main_job: [heatmap@paper-wan-1.3b-intphys]
  01_inversion_fidelity: {dataset: intphys, steps: 20, published_steps: 100, count: 8, step_counts: [10, 20, 40], rerun: true}
  02_probe_heatmaps: {protocol: ours, scenes: null, steps: 100, integrator: euler, seeds: null, located: 32}
  03_interventions: {dataset: intphys, scenes: null, count: 36, steps: 100, integrator: euler, alphas: [0.25, 0.5, 1.0], rerun: true}
  04_width_trend: {dataset: intphys}
  05_steps_and_heun:
    dataset: intphys
    step_counts: [2, 4, 10, 20, 40, 60, 80, 100]
    coarse: 20
    count: 8
    call_counts: [4, 10, 20, 30, 40, 50, 60, 80, 100]
    seeds: 20
    rerun: true
  06_physis_lang_captions:
    captioner: Qwen/Qwen3-VL-8B-Instruct
    writer: Qwen/Qwen3-VL-8B-Instruct
    url: null
    assertions: simulated # PhysCapBench is not released; name a file of your own
    split: [20, 60, 60]
    frames: 16
    sentences: 3
    iterations: 9
    prompts:
      - A stone is dropped into a pond.
      - A rubber ball falls onto a concrete floor.
      - A pat of butter lies in a hot pan.
      - Milk is poured into a glass of coffee.
      - A row of dominoes is pushed at one end.
      - A wet sponge is squeezed over a sink.
      - A glass slips off a table onto tiles.
      - A cork is released at the bottom of a tank of water.
      - A silk scarf is dropped over a chair.
      - A billiard ball rolls into another at rest.
      - A candle burns under an upturned jar.
      - A toy car rolls down a ramp and off its end.
      - A brick is set down on a soft pillow.
      - A magnet is slid towards some paper clips.
      - A pendulum is released from one side.
      - Sand pours from a funnel onto a plate.
    sheets: false
    dataset: intphys
    steps: 50
    guidance: 5.0
    rerun: true
  08_physical_parameters: {dataset: phyworld, targets: [x0, y0, vx0], scenes: null, steps: 100, seeds: 20}
  09_controls: {dataset: intphys, scenes: null, steps: 100, seeds: 20, permutations: 199, rerun: true}
  13_summary: {dataset: intphys, regressed: phyworld}

# The folder of a copy of your own, which is only read. With null, the dataset is downloaded to data/downloads.
copies: {intphys: null, inflevel: null, phyworld: null}

# How many Ray workers share the work, each with a GPU or else a core. Changing it reruns nothing. See docs/devices.md.
workers: null

profile: *mini # or *paper
