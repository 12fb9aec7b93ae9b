#ifndef METAROCE_TESTS_SIMULATION_STREAM_H_
#define METAROCE_TESTS_SIMULATION_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "metaroce/metaroce.h"
#include "tests/simulation/host.h"
#include "tests/simulation/model.h"
#include "tests/simulation/world.h"

namespace metaroce::simulation {

// Makes up the requests and receives of one direction of one tag, and tells its model of them.
class Stream {
 public:
  struct End {
    Host& host;
    const TagPlan& plan;
    const TransportConfig& transport;
  };

  Stream(World& world, std::string name, const End& requester, const End& responder, uint32_t mtu);

  Model& model() { return model_; }

  // Returns whether the queue took it.
  bool PostRequest(Tag& tag, bool may_fail);
  // If only unsignalled requests are pending, posts a signalled one to show when they are done.
  void PostLastRequest(Tag& tag);
  // Returns whether it posted any.
  bool PostReceives(Tag& tag);
  // On one of the first `planes`.
  void Ping(Tag& tag, size_t planes, uint32_t mtu);

 private:
  BlockPtr NewBlock(Host& host, size_t size, bool in_pieces);
  size_t DrawSize();
  Doom DrawDoom(Operation operation);
  Request DrawRequest(bool may_fail);
  void DrawSend(Request& request);
  void DrawTransfer(Request& request);
  RemoteBuffer DrawTarget(const Request& request);
  absl::Status PostAtomic(Tag& tag, Request& request);
  bool Post(Tag& tag, Request request);
  size_t DrawReceiveSize(const Request* taker);

  World& world_;
  Dice& dice_;
  const WorkPlan& plan_;
  End requester_;
  End responder_;
  uint32_t mtu_;
  Model model_;
  // The target of the latest write. A send may invalidate it, which must not harm that write.
  BlockPtr last_written_;
  bool long_message_due_ = false;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_STREAM_H_
