# No capture has tested this profile. Public drivers show the id in OBR-3 and LOINC in OBX-3.
title: Mindray BC-6800
tested: false
protocol: hl7
sender: 'BC-?6800'
specimen: OBR-3
units: {HCT: L/L}  # sent as a bare fraction
codes:
  6690-2: "WBC"
  789-8: "RBC"
  718-7: "HGB"
  4544-3: "HCT"
  787-2: "MCV"
  785-6: "MCH"
  786-4: "MCHC"
  788-0: "RDW-CV"
  21000-5: "RDW-SD"
  777-3: "PLT"
  32623-1: "MPV"
  51637-7: "PCT"
  48386-7: "P-LCR"
  751-8: "NEUT#"
  770-8: "NEUT%"
  731-0: "LYMPH#"
  736-9: "LYMPH%"
  742-7: "MONO#"
  5905-5: "MONO%"
  711-2: "EO#"
  713-8: "EO%"
  704-7: "BASO#"
  706-2: "BASO%"
  53115-2: "IG#"
  71695-1: "IG%"
  32207-3: "PDW"
  51584-1: "IG#"
  38518-7: "IG%"
