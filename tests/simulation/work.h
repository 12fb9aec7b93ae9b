// Requests and receives, as the model remembers them.

#ifndef METAROCE_TESTS_SIMULATION_WORK_H_
#define METAROCE_TESTS_SIMULATION_WORK_H_

#include <cstdint>
#include <map>
#include <string>

#include "metaroce/request.h"
#include "tests/simulation/memory.h"

namespace metaroce::simulation {

// Why a request must fail, if it must.
enum class Doom : uint8_t { kNone, kBadTarget, kTooLong, kBadInvalidation };

struct Request {
  Operation operation = Operation::kWrite;
  RequestOptions options = {};  // The ID counts the requests of its stream.
  Doom doom = Doom::kNone;
  Bytes contents = {};  // What a send, a write or a read moves.
  BlockPtr local = {};
  BlockPtr remote = {};  // Of a write or a read.
  BlockPtr victim = {};  // Whose key a send invalidates.
  // The word of an atomic, before it and after.
  uint64_t before = 0;
  uint64_t after = 0;

  // The rest is the model's.
  uint64_t receive = 0;        // How many earlier requests took a receive.
  uint64_t fenced_behind = 0;  // It may not start until this many have completed.
  bool landed = false;         // Its effect has been seen in memory.
  bool completed = false;
  bool received = false;

  uint64_t id() const { return options.id; }
  bool is_atomic() const {
    return operation == Operation::kFetchAdd || operation == Operation::kCompareSwap;
  }
  bool takes_receive() const { return operation == Operation::kSend || options.immediate; }
};

struct Receive {
  BlockPtr buffer = {};
  bool completion_fence = false;
};

// A private or shared queue.
struct Receives {
  std::map<uint64_t, Receive> pending = {};  // By ID, which counts them.
  uint64_t posted = 0;
};

std::string Describe(const Request& request);
std::string Describe(const Completion& completion);

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_WORK_H_
