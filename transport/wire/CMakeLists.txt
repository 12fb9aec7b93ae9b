metaroce_layer(wire SOURCES decode.cc encode.cc hello.cc mcrc.cc USES metaroce_base PRIVATE PkgConfig::isal)
