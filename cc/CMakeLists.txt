metaroce_layer(cc
  SOURCES baseline.cc congestion_control.cc fast_start.cc flow_balancer.cc rate_advisor.cc
          supervisor.cc telemetry.cc windows.cc
  USES metaroce_base)
