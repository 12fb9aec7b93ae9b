#include "tests/support/sim_pair.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace metaroce::test {
namespace {

Config WithOtherFaultSeed(Config config) {
  config.faults.seed = ~config.faults.seed;
  return config;
}

QueuePairOptions WithController(QueuePairOptions options) {
  if (options.transport) options.transport = UnderTest(*options.transport);
  return options;
}

std::vector<Seen> Where(const std::vector<Seen>& all, bool (Seen::*test)() const) {
  std::vector<Seen> some;
  std::copy_if(all.begin(), all.end(), std::back_inserter(some), std::mem_fn(test));
  return some;
}

}  // namespace

Seen Decode(Time time, size_t from_host, const Datagram& datagram) {
  const wire::Pdu pdu(datagram.bytes, {});
  Seen seen = {time, from_host, datagram.route};
  if (pdu.validity() != wire::Validity::kValid) return seen;
  seen.opcode = pdu.base().opcode;
  if (seen.is_ack()) seen.ack = pdu.AsAck();
  if (seen.is_data()) seen.data = pdu.AsData();
  if (seen.is_control()) seen.control = pdu.AsControl();
  seen.payload_bytes =
      std::exchange(seen.is_control() ? seen.control.payload : seen.data.payload, {}).size();
  return seen;
}

SimPair::SimPair(const PairOptions& options)
    : network(options.network),
      a(network.AddDevice(UnderTest(options.config), options.controllers).value(),
        WithController(options.qp)),
      b(network.AddDevice(WithOtherFaultSeed(UnderTest(options.config)), options.controllers)
            .value(),
        WithController(options.qp)) {
  if (options.connect) Connect(a.qp, b.qp);
}

void SimPair::Watch(std::function<void(const Seen&, SimPacket&)> meddle) {
  network.SetTap([this, meddle = std::move(meddle)](SimPacket& packet) {
    seen.push_back(Decode(network.now(), packet.from_host, packet.datagram));
    if (meddle) meddle(seen.back(), packet);
  });
}

std::vector<Seen> SimPair::SeenData() const { return Where(seen, &Seen::is_data); }
std::vector<Seen> SimPair::SeenAcks() const { return Where(seen, &Seen::is_ack); }

bool SimPair::Finish(size_t at_a, size_t at_b, Duration limit) {
  // Polling drives a device, so a host that is not waited for is left alone.
  return network.RunUntil(
      [&] {
        const bool a_done = a.done.size() >= at_a || a.Collect() >= at_a;
        const bool b_done = b.done.size() >= at_b || b.Collect() >= at_b;
        return a_done && b_done;
      },
      limit);
}

}  // namespace metaroce::test
