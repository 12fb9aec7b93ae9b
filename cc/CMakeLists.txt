metaroce_layer(cc
  SOURCES baseline.cc congestion_control.cc fast_start.cc rate_advisor.cc supervisor.cc windows.cc
          telemetry/drain.cc telemetry/flow_balancer.cc telemetry/loss_sorter.cc
          telemetry/policer.cc telemetry/round.cc telemetry/target_backlog.cc
          telemetry/telemetry.cc telemetry/window_control.cc
  USES metaroce_base)
