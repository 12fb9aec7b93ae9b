metaroce_layer(wire SOURCES decode.cc encode.cc mcrc.cc USES metaroce_base PRIVATE PkgConfig::isal)
