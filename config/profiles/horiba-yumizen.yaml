title: Horiba Yumizen H500
tested: true
protocol: astm
sender: '^H5[05]0\b'
lot: O-3  # a control's id is its lot
codes:
  NEU%: NEUT%
  "NEU#": "NEUT#"
  LYM%: LYMPH%
  "LYM#": "LYMPH#"
  MON%: MONO%
  "MON#": "MONO#"
  EOS%: EO%
  "EOS#": "EO#"
  BAS%: BASO%
  "BAS#": "BASO#"
