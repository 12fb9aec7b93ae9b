metaroce_layer(path SOURCES paths.cc USES metaroce_base)
