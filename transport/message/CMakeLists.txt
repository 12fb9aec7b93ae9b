metaroce_layer(message
  SOURCES failure.cc inbound_message.cc placement.cc posted_buffers.cc receive_queue.cc refusal.cc
          request.cc responder.cc response_queue.cc send_queue.cc tag_report.cc tag_set.cc
          work_checks.cc
  USES metaroce_memory metaroce_wire absl::flat_hash_map absl::str_format absl::time)
