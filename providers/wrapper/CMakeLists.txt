metaroce_layer(wrapper USES metaroce_headers)
