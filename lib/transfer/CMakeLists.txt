# It uses a device by the public API, and so sees none of the layers behind that.
metaroce_layer(transfer
  SOURCES address_exchange.cc batch.cc connection.cc data_qps.cc endpoint.cc endpoint_state.cc
          exposures.cc inbox.cc local_device.cc message_stream.cc peer.cc plan.cc protocol.cc
          rendezvous.cc responder.cc transfer.cc transfer_queue.cc
  USES metaroce_headers
  PRIVATE metaroce_base metaroce_channel metaroce_config $<LINK_ONLY:metaroce_core>)
