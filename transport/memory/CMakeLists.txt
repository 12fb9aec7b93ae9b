metaroce_layer(memory
  SOURCES copy_series.cc program_bytes.cc region_table.cc window_table.cc
  USES metaroce_wire absl::flat_hash_map absl::str_format)
