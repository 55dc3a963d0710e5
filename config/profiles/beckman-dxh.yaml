# No capture has tested this profile. It follows the messages that public drivers show.
title: Beckman Coulter DxH 600, 800 and 900
tested: false
protocol: astm
sender: '\bDxH'
value: R-4.1
letters: R-4.2  # flags follow the value: 6.8!R
status: [R-10, R-9]  # an extra field stands before the reference range
flags: {R: doubtful, P: doubtful, "+": above, "-": below}  # review; partial aspiration
codes:
  RDW: RDW-CV
  NE: NEUT%
  "NE#": "NEUT#"
  LY: LYMPH%
  "LY#": "LYMPH#"
  MO: MONO%
  "MO#": "MONO#"
  EO: EO%
  BA: BASO%
  "BA#": "BASO#"
  UWBC: WBC-UNCORRECTED  # not urine
