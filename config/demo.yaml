# The lab of `lisbridge demo`, which fills in the ports. Its specimens, control targets and
# validations are made up.
lab: {name: Demo Pathology (made-up data), timezone: UTC}
demo: true
console: {port: $console}

sources:
  arrays: {type: mllp, port: $arrays, platform: mirna-array, scale: linear}
  plates: {type: folder, path: plates, platform: qpcr, every: 200ms, settle: 200ms}
  expression: {type: folder, path: expression, platform: u133a, scale: linear, every: 200ms, settle: 200ms}
  ncounter: {type: folder, path: ncounter, platform: ncounter, every: 200ms, settle: 200ms}
  chemistry: {type: mllp, port: $chemistry, platform: routine}  # the LIS's orders come here too
  cells: {type: astm, port: $cells, platform: routine}          # blood count and urine

destinations:
  lis: {type: mllp, host: 127.0.0.1, port: $lis}

assays:
  renal:
    plugin: renal-subtype
    model: published-microarray
    shadow: renal-candidate.json  # stored beside each call, and never sent
    sources: [arrays]
    release: auto
    send_to: [lis]
    qc:
      controls:
        - level: pool
          specimen: QC-POOL
          lot: L1
          targets: {miR-221: {mean: 3000, sd: 150}, miR-210: {mean: 1000, sd: 50}}
  metastasis:
    plugin: ccrcc-metastasis
    model: published-qpcr
    when: {assay: renal, label: clear_cell}
    sources: [plates]
    release: auto
    send_to: [lis]
  markers:
    plugin: kidney-markers
    model: gse781
    sources: [expression]
    release: auto
    send_to: [lis]
  liquid:
    plugin: liq-ccrcc
    model: liquid-made-up.json
    orders: [LIQ]  # only when ordered
    gather: 3d     # from all of the patient's specimens within three days
    sources: [chemistry, cells]
    release: auto
    send_to: [lis]
  glioma:
    plugin: glioma-subtype
    model: tcga-rank
    sources: [ncounter]
    release: auto
    send_to: [lis]
