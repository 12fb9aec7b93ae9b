metaroce_layer(cc
  SOURCES baseline.cc congestion_control.cc fast_start.cc windows.cc
  USES metaroce_base)
