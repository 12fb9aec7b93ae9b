metaroce_layer(faults SOURCES faults_provider.cc USES metaroce_headers
               PRIVATE metaroce_base metaroce_wrapper)
