# Stages depend on a notebook's code, never on its file, so that saving a notebook reruns only `code`.
# Each output path and stage name holds the profile, so that profiles do not overwrite each other.
# A notebook's .json output lists the parameters that it ran with. A new clone lacks it, so draws its own figures.
stages:
  train: # frozen: the weights ship in the package. `make everything` runs it, and it resumes if stopped.
    frozen: true
    cmd: python -m physnb.project train
    deps:
      - physnb/mini/captions.py
      - physnb/mini/draw.py
      - physnb/mini/loop.py
      - physnb/mini/muon.py
      - physnb/mini/scenes.py
      - physnb/mini/text.py
      - physnb/mini/train.py
      - physnb/mini/wan_transformer.py
      - physnb/mini/wan_vae.py
      - physnb/mini/world.py
    outs: # what git tracks stays in place until its successor is ready, so a stage that fails loses nothing
      - physnb/weights/mini-wan: &in_git {cache: false, persist: true}
      - data/training/mini-wan.csv: *in_git

  dataset:
    foreach: [voe, parabolas]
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

  code:
    foreach: [00_tasks, 01_inversion_fidelity, 02_probe_heatmaps]
    do:
      cmd: python -m physnb.project write_code ${item}
      deps:
        - notebooks/${item}.ipynb
      outs:
        - build/code/${item}: {cache: false}

  tasks:
    matrix:
      profile: ["${profile.name}"]
    cmd: python -m physnb.project run 00_tasks
    params: [profile.00_tasks]
    deps:
      - build/code/00_tasks/all.txt
      - data/datasets/voe
      - physnb/baselines.py
      - physnb/mini/check.py
      - physnb/mini/draw.py
      - physnb/mini/world.py
      - physnb/clips.py
      - physnb/video.py
      - physnb/mini/tracking.py
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/00_tasks.json: {cache: false}
      - figures/${item.profile}/tasks.png: *in_git
      - data/results/${item.profile}/change_baselines.csv: *in_git
      - data/results/${item.profile}/check_validation.csv: *in_git

  fidelity:
    matrix: &per_backbone
      profile: ["${profile.name}"]
      backbone: ${profile.backbones}
    cmd: python -m physnb.project run 01_inversion_fidelity ${item.backbone}
    params: [profile.01_inversion_fidelity]
    deps:
      - build/code/01_inversion_fidelity/all.txt
      - data/datasets/voe
      - physnb/backbones
      - physnb/flow.py
      - physnb/integrators.py
      - physnb/mini/draw.py
      - physnb/mini/world.py
      - physnb/clips.py
      - physnb/video.py
      - physnb/plot
      - physnb/weights
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/01_inversion_fidelity.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/reconstruction.png: *in_git
      - figures/${item.profile}/${item.backbone}/recovered_noise.png: *in_git
      - figures/${item.profile}/${item.backbone}/step_size.png: *in_git
      - data/results/${item.profile}/${item.backbone}/psnr.csv: *in_git
      - data/results/${item.profile}/${item.backbone}/recovered_noise.csv: *in_git
      - data/results/${item.profile}/${item.backbone}/step_size.csv: *in_git

  activations: # the costly stage: notebook 02 as far as its cells tagged `record`
    matrix: *per_backbone
    cmd: python -m physnb.project record 02_probe_heatmaps ${item.backbone}
    params:
      - profile.02_probe_heatmaps.dataset
      - profile.02_probe_heatmaps.scenes
      - profile.02_probe_heatmaps.steps
      - profile.02_probe_heatmaps.integrator
    deps:
      - build/code/02_probe_heatmaps/record.txt
      - data/datasets/voe
      - physnb/backbones
      - physnb/cache.py
      - physnb/flow.py
      - physnb/hooks.py
      - physnb/integrators.py
      - physnb/mini/draw.py
      - physnb/mini/world.py
      - physnb/clips.py
      - physnb/video.py
      - physnb/record.py
      - physnb/store.py
      - physnb/weights
    outs:
      - data/activations/${item.profile}/${item.backbone}/trained.zarr
      - data/activations/${item.profile}/${item.backbone}/random.zarr
      - data/activations/${item.profile}/${item.backbone}/vae.zarr

  heatmap:
    matrix: *per_backbone
    cmd: python -m physnb.project run 02_probe_heatmaps ${item.backbone}
    params: [profile.02_probe_heatmaps]
    deps:
      - build/code/02_probe_heatmaps/all.txt
      - data/activations/${item.profile}/${item.backbone}/trained.zarr
      - data/activations/${item.profile}/${item.backbone}/random.zarr
      - data/activations/${item.profile}/${item.backbone}/vae.zarr
      - physnb/baselines.py
      - physnb/plot
      - physnb/probes
    outs:
      - build/notebooks/${item.profile}/${item.backbone}/02_probe_heatmaps.json: {cache: false}
      - figures/${item.profile}/${item.backbone}/heatmap.png: *in_git
      - figures/${item.profile}/${item.backbone}/heatmap_occlusion.png: *in_git
      - figures/${item.profile}/${item.backbone}/controls.png: *in_git
      - data/results/${item.profile}/${item.backbone}/heatmap.csv: *in_git
      - data/results/${item.profile}/${item.backbone}/headline.csv: *in_git
      - data/results/${item.profile}/${item.backbone}/contrasts.csv: *in_git
      - data/results/${item.profile}/${item.backbone}/contrasts_occlusion.csv: *in_git

  samples:
    matrix:
      backbone: [mini-wan]
    cmd: python -m physnb.project samples mini ${item.backbone}
    deps:
      - physnb/backbones
      - physnb/flow.py
      - physnb/integrators.py
      - physnb/mini/check.py
      - physnb/mini/captions.py
      - physnb/mini/draw.py
      - physnb/mini/quality.py
      - physnb/mini/scenes.py
      - physnb/mini/world.py
      - physnb/mini/tracking.py
      - physnb/weights/${item.backbone}
    outs:
      - data/results/mini/${item.backbone}/sample_quality.csv: *in_git
