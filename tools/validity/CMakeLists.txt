metaroce_layer(validity
  SOURCES checker.cc end_history.cc flow_history.cc form.cc rules.cc tag_history.cc
  USES metaroce_wire absl::function_ref
  PRIVATE absl::str_format)
