metaroce_layer(base USES metaroce_headers)
