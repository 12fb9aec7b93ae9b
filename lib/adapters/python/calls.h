// How Python calls the transfer layer: without the GIL, open to Ctrl-C, and with exceptions.

#ifndef METAROCE_LIB_ADAPTERS_PYTHON_CALLS_H_
#define METAROCE_LIB_ADAPTERS_PYTHON_CALLS_H_

#include <cxxabi.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/net/wait.h"
#include "lib/adapters/python/held_buffer.h"

namespace metaroce::python {

// A daemon thread that asks for the GIL while Python shuts down is ended by unwinding its stack,
// which would release objects without the GIL. It sleeps instead, as from Python 3.14 on.
inline void TakeGil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (abi::__forced_unwind&) {
    while (true) pause();
  }
}

template <typename Call>
auto WithoutGil(Call call) {
  struct Released {
    ~Released() {
      TakeGil(thread);
      ReleaseUnusedBuffers();
    }
    PyThreadState* thread;
  };
  const Released released = {PyEval_SaveThread()};
  return call();
}

// Null, and anything over a century, stand for no limit.
inline Duration ToDuration(std::optional<double> seconds) {
  constexpr double kCentury = 3.2e9;
  if (!seconds || *seconds > kCentury) return Duration::max();
  return std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>(std::max(0.0, *seconds)));
}

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename Value>
absl::Status StatusOf(const absl::StatusOr<Value>& result) {
  return result.status();
}

// Calls `wait` with short timeouts, between which Python's signal handlers run.
template <typename Wait>
auto Interruptibly(std::optional<double> seconds, Wait wait) {
  constexpr Duration kSlice = std::chrono::milliseconds(50);
  const Deadline deadline(ToDuration(seconds));
  while (true) {
    auto result = WithoutGil([&] { return wait(std::min(deadline.remaining(), kSlice)); });
    if (!absl::IsDeadlineExceeded(StatusOf(result)) || deadline.passed()) return result;
    if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
  }
}

// What a code means depends on the call. A timeout, say, is only TimeoutError if what it waited for
// goes on.
enum class Doing : uint8_t { kSetUp, kConnect, kWait };

inline pybind11::object ExceptionType(const absl::Status& status, Doing doing) {
  const auto builtin = [](PyObject* type) {
    return pybind11::reinterpret_borrow<pybind11::object>(type);
  };
  const bool timed_out = absl::IsDeadlineExceeded(status);
  if (doing != Doing::kWait && absl::IsInvalidArgument(status)) return builtin(PyExc_ValueError);
  if (doing == Doing::kWait && timed_out) return builtin(PyExc_TimeoutError);
  const bool of_peer =
      doing != Doing::kSetUp && (timed_out || absl::IsUnavailable(status) ||
                                 (doing == Doing::kConnect && absl::IsPermissionDenied(status)));
  return pybind11::module_::import("metaroce._errors").attr(of_peer ? "PeerError" : "Error");
}

inline pybind11::object ToException(const absl::Status& status, Doing doing) {
  const pybind11::bytes message(std::string(status.message()));
  return ExceptionType(status, doing)(message.attr("decode")("utf-8", "replace"));
}

inline void Check(const absl::Status& status, Doing doing) {
  if (status.ok()) return;
  const pybind11::object exception = ToException(status, doing);
  PyErr_SetObject(pybind11::type::handle_of(exception).ptr(), exception.ptr());
  throw pybind11::error_already_set();
}

template <typename Value>
Value Check(absl::StatusOr<Value> result, Doing doing) {
  Check(result.status(), doing);
  return *std::move(result);
}

}  // namespace metaroce::python

#endif  // METAROCE_LIB_ADAPTERS_PYTHON_CALLS_H_
