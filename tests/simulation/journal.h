#ifndef METAROCE_TESTS_SIMULATION_JOURNAL_H_
#define METAROCE_TESTS_SIMULATION_JOURNAL_H_

#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"
#include "metaroce/sim.h"

namespace metaroce::simulation {

// Keeps the first thing that went wrong in a run, and on request prints all that happens.
class Journal {
 public:
  Journal(const SimNetwork& network, bool tracing)
      : network_(network), start_(network.now()), tracing_(tracing) {}

  bool tracing() const { return tracing_; }
  bool failed() const { return !failure_.empty(); }
  const std::string& failure() const { return failure_; }

  void Trace(const std::string& text) const {
    if (tracing_) std::puts(Stamp(text).c_str());
  }

  void Fail(const std::string& text) {
    Trace("FAILED: " + text);
    if (!failed()) failure_ = Stamp(text);
  }

  void ExpectOk(const absl::Status& status) {
    if (!status.ok()) Fail("a call failed: " + status.ToString());
  }

 private:
  std::string Stamp(const std::string& text) const {
    const auto elapsed = static_cast<double>((network_.now() - start_).count());
    return absl::StrFormat("%.3f us: %s", elapsed / 1000, text);
  }

  const SimNetwork& network_;
  Time start_;
  bool tracing_;
  std::string failure_;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_JOURNAL_H_
