# Stages depend on a notebook's code, never on its file, so that saving a notebook reruns only `code`.
# Each result's path and stage name holds the profile, so that profiles do not overwrite each other.
# A notebook's .json output lists the parameters that it ran with. A new clone lacks it, so draws its own figures.
stages:
  train: # frozen: the weights ship in the package. `make everything` runs it, and it resumes if stopped.
    foreach: [mini-wan, mini-cogvideox, mini-ltx, mini-videomae]
    do:
      frozen: true
      cmd: python -m physnb.project train ${item}
      deps:
        - physnb/mini/captions.py
        - physnb/mini/draw.py
        - physnb/mini/examples.py
        - physnb/mini/loop.py
        - physnb/mini/models
        - physnb/mini/muon.py
        - physnb/mini/scenes.py
        - physnb/mini/train.py
        - physnb/mini/world.py
      outs: # what git tracks stays in place until its successor is ready, so a stage that fails loses nothing
        - physnb/weights/${item}: &in_git {cache: false, persist: true}
        - data/training/${item}.csv: *in_git

  model: # the weights go to the hub's cache; the output says which they are
    foreach: ${profile.backbones}
    do:
      cmd: python -m physnb.project model ${item}
      deps:
        - physnb/weights
      outs:
        - data/models/${item}.json: *in_git

  dataset:
    foreach: ${profile.simulated}
    do:
      cmd: python -m physnb.project dataset ${item}
      deps:
        - physnb/mini/captions.py
        - physnb/mini/datasets.py
        - physnb/mini/scenes.py
        - physnb/mini/voe.py
        - physnb/mini/world.py
      outs:
        - data/datasets/${item}

  download: # the files stay out of DVC's reach; the output is a fingerprint of them, taken at every run
    foreach: ${profile.downloads}
    do:
      always_changed: true
      cmd: python -m physnb.project download ${item}
      outs:
        - data/datasets/${item}: *in_git

  code:
    foreach:
      - 00_tasks
      - 01_inversion_fidelity
      - 02_probe_heatmaps
      - 03_interventions
      - 04_width_trend
      - 05_steps_and_heun
      - 06_physis_lang_captions
      - 07_physis_lang_training
      - 08_physical_parameters
      - 09_controls
      - 10_know_to_show
      - 12_speed
      - 13_summary
    do:
      cmd: python -m physnb.project write_code ${item}
      deps:
        - notebooks/${item}.ipynb
      outs:
        - build/code/${item}: {cache: false}

  # The stages that depend on these tables run the sweep themselves where none matches, as under the paper profile.
  sweep: # frozen: the mini profile's long sweeps, whose tables are in git
    foreach:
      step-sizes-mini-wan: {notebook: 01_inversion_fidelity, backbone: mini-wan, tables: step_sizes}
      step-sizes-mini-cogvideox: {notebook: 01_inversion_fidelity, backbone: mini-cogvideox, tables: step_sizes}
      step-sizes-mini-ltx: {notebook: 01_inversion_fidelity, backbone: mini-ltx, tables: step_sizes}
      interventions-mini-wan: {notebook: 03_interventions, backbone: mini-wan, tables: interventions}
      interventions-mini-cogvideox: {notebook: 03_interventions, backbone: mini-cogvideox, tables: interventions}
      interventions-mini-ltx: {notebook: 03_interventions, backbone: mini-ltx, tables: interventions}
      widths: {notebook: 04_width_trend, backbone: mini-wan, tables: widths}
      steps-mini-wan: {notebook: 05_steps_and_heun, backbone: mini-wan, tables: steps}
      conditioning-mini-wan: {notebook: 06_physis_lang_captions, backbone: mini-wan, tables: conditioning}
      training-mini-wan: {notebook: 07_physis_lang_training, backbone: mini-wan, tables: training}
      controls-mini-wan: {notebook: 09_controls, backbone: mini-wan, tables: controls}
      controls-mini-cogvideox: {notebook: 09_controls, backbone: mini-cogvideox, tables: controls}
      controls-mini-ltx: {notebook: 09_controls, backbone: mini-ltx, tables: controls}
      showing-mini-wan: {notebook: 10_know_to_show, backbone: mini-wan, tables: showing}
    do:
      frozen: true
      cmd: python -m physnb.project sweep ${item.notebook} ${item.backbone}
      deps:
        - build/code/${item.notebook}/record.txt
        - physnb/weights/${item.backbone}
      outs:
        - data/sweeps/mini/${item.backbone}/${item.tables}: *in_git

  evolution: # frozen: notebook 06's sweeps that need no generator
    frozen: true
    cmd: python -m physnb.project sweep 06_physis_lang_captions mini-wan
    deps:
      - build/code/06_physis_lang_captions/record.txt
      - physnb/lang
    outs:
      - data/sweeps/mini/language: *in_git

  students: # frozen: notebook 07's PhysThinker
    frozen: true
    cmd: python -m physnb.project sweep 07_physis_lang_training mini-wan
    deps:
      - build/code/07_physis_lang_training/record.txt
      - physnb/lang
    outs:
      - data/sweeps/mini/students: *in_git

  tasks:
    matrix:
      profile: ["${profile.name}"]
      dataset: ${profile.illustrated}
    cmd: python -m physnb.project run 00_tasks
    params: [profile.00_tasks]
    deps:
      - build/code/00_tasks/all.txt
      - data/datasets/${item.dataset}
      - physnb/baselines.py
      - physnb/mini/check.py
      - physnb/mini/draw.py
      - physnb/mini/world.py
      - physnb/clips.py
      - physnb/container.py
      - physnb/frames.py
      - physnb/video.py
      - physnb/mini/tracking.py
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/00_tasks.json: {cache: false}
      - figures/${item.profile}/tasks.png: *in_git
      - figures/${item.profile}/tasks.pdf: *in_git
      - data/results/${item.profile}/change_baselines.csv: *in_git
      - data/results/${item.profile}/check_validation.csv: *in_git

  fidelity:
    matrix:
      profile: ["${profile.name}"]
      backbone: ${profile.generators}
    cmd: python -m physnb.project run 01_inversion_fidelity ${item.backbone}
    params: [profile.01_inversion_fidelity]
    deps:
      - build/code/01_inversion_fidelity/all.txt
      - data/datasets/${profile.01_inversion_fidelity.dataset}
      - data/sweeps/mini
      - data/models/${item.backbone}.json
      - physnb/backbones
      - physnb/cpu.py
      - physnb/flow.py
      - physnb/integrators.py
      - physnb/mini/draw.py
      - physnb/mini/world.py
      - physnb/clips.py
      - physnb/container.py
      - physnb/frames.py
      - physnb/video.py
      - physnb/plot
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/01_inversion_fidelity.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/reconstruction.png: *in_git
      - figures/${item.profile}/${item.backbone}/reconstruction.pdf: *in_git
      - figures/${item.profile}/${item.backbone}/recovered_noise.png: *in_git
      - figures/${item.profile}/${item.backbone}/recovered_noise.pdf: *in_git
      - figures/${item.profile}/${item.backbone}/step_size.png: *in_git
      - figures/${item.profile}/${item.backbone}/step_size.pdf: *in_git
      - data/results/${item.profile}/${item.backbone}/psnr.csv: *in_git
      - data/results/${item.profile}/${item.backbone}/recovered_noise.csv: *in_git
      - data/results/${item.profile}/${item.backbone}/step_size.csv: *in_git

  activations: # the costly stage: notebook 02 as far as its cells tagged `record`
    matrix: &studies
      profile: ["${profile.name}"]
      backbone: ${profile.backbones}
      dataset: ${profile.datasets}
    cmd: python -m physnb.project record 02_probe_heatmaps ${item.backbone} ${item.dataset}
    params:
      - profile.02_probe_heatmaps.protocol
      - profile.02_probe_heatmaps.scenes
      - profile.02_probe_heatmaps.steps
      - profile.02_probe_heatmaps.integrator
      - profile.02_probe_heatmaps.located
    deps:
      - build/code/02_probe_heatmaps/record.txt
      - data/datasets/${item.dataset}
      - data/models/${item.backbone}.json
      - physnb/backbones
      - physnb/cpu.py
      - physnb/cache.py
      - physnb/flow.py
      - physnb/hooks.py
      - physnb/integrators.py
      - physnb/mini/draw.py
      - physnb/mini/world.py
      - physnb/clips.py
      - physnb/protocols.py
      - physnb/container.py
      - physnb/frames.py
      - physnb/video.py
      - physnb/record.py
      - physnb/recorder.py
      - physnb/store.py
      - physnb/attention.py
      - physnb/tokens.py
      - physnb/probes/logistic.py
      - physnb/probes/probe.py
    outs:
      - data/activations/${item.profile}/${item.backbone}/${item.dataset}

  heatmap:
    matrix: *studies
    cmd: python -m physnb.project run 02_probe_heatmaps ${item.backbone} ${item.dataset}
    params: [profile.02_probe_heatmaps]
    deps:
      - build/code/02_probe_heatmaps/all.txt
      - data/activations/${item.profile}/${item.backbone}/${item.dataset}
      - physnb/baselines.py
      - physnb/plot
      - physnb/probes
      - physnb/protocols.py
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/${item.dataset}/02_probe_heatmaps.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/${item.dataset}: *in_git
      - data/results/${item.profile}/${item.backbone}/${item.dataset}: *in_git

  interventions:
    matrix:
      profile: ["${profile.name}"]
      backbone: ${profile.generators}
    cmd: python -m physnb.project run 03_interventions ${item.backbone}
    params: [profile.03_interventions]
    deps:
      - build/code/03_interventions/all.txt
      - data/datasets/${profile.03_interventions.dataset}
      - data/models/${item.backbone}.json
      - data/sweeps/mini
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/03_interventions.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/interventions.png: *in_git
      - figures/${item.profile}/${item.backbone}/interventions.pdf: *in_git
      - figures/${item.profile}/${item.backbone}/intervention_controls.png: *in_git
      - figures/${item.profile}/${item.backbone}/intervention_controls.pdf: *in_git
      - figures/${item.profile}/${item.backbone}/intervention_examples.png: *in_git
      - figures/${item.profile}/${item.backbone}/intervention_examples.pdf: *in_git
      - data/results/${item.profile}/${item.backbone}/interventions.csv: *in_git
      - data/results/${item.profile}/${item.backbone}/intervention_contrasts.csv: *in_git

  width:
    matrix:
      profile: ["${profile.name}"]
    cmd: python -m physnb.project run 04_width_trend
    params: [profile.04_width_trend]
    deps:
      - build/code/04_width_trend/all.txt
      - data/results/${item.profile}
      - data/sweeps/mini
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/04_width_trend.json: {cache: false}
      - figures/${item.profile}/width: *in_git
      - data/summaries/${item.profile}/width: *in_git

  steps:
    matrix:
      profile: ["${profile.name}"]
      backbone: ${profile.stepped}
    cmd: python -m physnb.project run 05_steps_and_heun ${item.backbone}
    params: [profile.05_steps_and_heun]
    deps:
      - build/code/05_steps_and_heun/all.txt
      - data/datasets/${profile.05_steps_and_heun.dataset}
      - data/models/${item.backbone}.json
      - data/sweeps/mini
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/05_steps_and_heun.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/steps: *in_git
      - data/results/${item.profile}/${item.backbone}/steps: *in_git

  language: # it downloads its language models
    matrix:
      profile: ["${profile.name}"]
      backbone: ${profile.prompted}
    cmd: python -m physnb.project run 06_physis_lang_captions ${item.backbone}
    params: [profile.06_physis_lang_captions]
    deps:
      - build/code/06_physis_lang_captions/all.txt
      - data/datasets/${profile.06_physis_lang_captions.dataset}
      - data/models/${item.backbone}.json
      - data/sweeps/mini
      - physnb/lang
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/06_physis_lang_captions.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/language: *in_git
      - data/results/${item.profile}/${item.backbone}/language: *in_git

  tuning:
    matrix:
      profile: ["${profile.name}"]
      backbone: ${profile.tuned}
    cmd: python -m physnb.project run 07_physis_lang_training ${item.backbone}
    params: [profile.07_physis_lang_training]
    deps:
      - build/code/07_physis_lang_training/all.txt
      - data/datasets/${profile.07_physis_lang_training.dataset}
      - data/models/${item.backbone}.json
      - data/sweeps/mini
      - physnb/lang
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/07_physis_lang_training.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/training: *in_git
      - data/results/${item.profile}/${item.backbone}/training: *in_git

  controls:
    matrix:
      profile: ["${profile.name}"]
      backbone: ${profile.controlled}
    cmd: python -m physnb.project run 09_controls ${item.backbone}
    params: [profile.09_controls]
    deps:
      - build/code/09_controls/all.txt
      - data/datasets/${profile.09_controls.dataset}
      - data/models/${item.backbone}.json
      - data/sweeps/mini
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/09_controls.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/controls: *in_git
      - data/results/${item.profile}/${item.backbone}/controls: *in_git

  showing:
    matrix:
      profile: ["${profile.name}"]
      backbone: ${profile.steered}
    cmd: python -m physnb.project run 10_know_to_show ${item.backbone}
    params: [profile.10_know_to_show]
    deps:
      - build/code/10_know_to_show/all.txt
      - data/datasets/${profile.10_know_to_show.dataset}
      - data/models/${item.backbone}.json
      - data/sweeps/mini
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/10_know_to_show.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/showing: *in_git
      - data/results/${item.profile}/${item.backbone}/showing: *in_git

  parameters:
    matrix:
      profile: ["${profile.name}"]
      backbone: ${profile.backbones}
      dataset: ["${profile.08_physical_parameters.dataset}"]
    cmd: python -m physnb.project run 08_physical_parameters ${item.backbone} ${item.dataset}
    params: [profile.08_physical_parameters]
    deps:
      - build/code/08_physical_parameters/all.txt
      - data/datasets/${item.dataset}
      - data/models/${item.backbone}.json
      - physnb/backbones
      - physnb/cpu.py
      - physnb/cache.py
      - physnb/clips.py
      - physnb/flow.py
      - physnb/container.py
      - physnb/frames.py
      - physnb/hooks.py
      - physnb/integrators.py
      - physnb/mini/draw.py
      - physnb/mini/world.py
      - physnb/plot
      - physnb/probes
      - physnb/record.py
      - physnb/recorder.py
      - physnb/sweep.py
      - physnb/video.py
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/${item.dataset}/08_physical_parameters.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/${item.dataset}: *in_git
      - data/results/${item.profile}/${item.backbone}/${item.dataset}: *in_git

  vjepa2: # frozen: the real V-JEPA 2 ViT-L beside the small models, which takes a CPU core one to two hours
    frozen: true
    cmd: python -m physnb.project vjepa2
    deps:
      - physnb/backbones/encoders.py
      - physnb/mini/datasets.py
      - physnb/mini/draw.py
      - physnb/mini/voe.py
      - physnb/probes
    outs:
      - figures/mini/vjepa2-vitl/voe-360: *in_git
      - data/results/mini/vjepa2-vitl/voe-360: *in_git

  speed: # frozen: 45 minutes, and its times are one machine's
    frozen: true
    cmd: python -m physnb.project speed
    deps:
      - build/code/12_speed/all.txt
      - physnb/speed
    outs:
      - figures/mini/speed: *in_git
      - data/summaries/mini/speed: *in_git

  samples:
    foreach: ${profile.sampled}
    do:
      cmd: python -m physnb.project samples mini ${item}
      deps:
        - data/models/${item}.json
        - physnb/backbones
        - physnb/cpu.py
        - physnb/flow.py
        - physnb/integrators.py
        - physnb/mini/check.py
        - physnb/mini/captions.py
        - physnb/mini/draw.py
        - physnb/mini/quality.py
        - physnb/mini/scenes.py
        - physnb/mini/world.py
        - physnb/mini/tracking.py
      outs:
        - data/results/mini/${item}/sample_quality.csv: *in_git

  summary:
    matrix:
      profile: ["${profile.name}"]
    cmd: python -m physnb.project run 13_summary
    params: [profile.13_summary, profile.03_interventions.dataset, profile.05_steps_and_heun.dataset, profile.09_controls.dataset]
    deps:
      - data/summaries/${item.profile}/width
      - build/code/13_summary/all.txt
      - data/results/${item.profile}
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/13_summary.json: {cache: false}
      - figures/${item.profile}/summary_accuracy.png: *in_git
      - figures/${item.profile}/summary_accuracy.pdf: *in_git
      - figures/${item.profile}/summary_heatmaps.png: *in_git
      - figures/${item.profile}/summary_heatmaps.pdf: *in_git
      - figures/${item.profile}/summary_interventions.png: *in_git
      - figures/${item.profile}/summary_interventions.pdf: *in_git
      - figures/${item.profile}/summary_parameters.png: *in_git
      - figures/${item.profile}/summary_parameters.pdf: *in_git
      - figures/${item.profile}/summary_claims.png: *in_git
      - figures/${item.profile}/summary_claims.pdf: *in_git
      - data/summaries/${item.profile}/claims.csv: *in_git
