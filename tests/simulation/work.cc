#include "tests/simulation/work.h"

#include "absl/strings/str_format.h"

namespace metaroce::simulation {

std::string Describe(const Request& request) {
  const RequestOptions& options = request.options;
  return absl::StrFormat(
      "request %d (%s of %d bytes%s%s%s%s%s%s%s)", request.id(),
      std::string(Name(request.operation)), request.contents.size(),
      options.immediate ? ", immediate" : "", options.invalidate_key ? ", invalidate" : "",
      options.signalled ? "" : ", unsignalled", options.inline_data ? ", inline" : "",
      options.fence ? ", fence" : "", options.completion_fence ? ", completion fence" : "",
      request.doom == Doom::kNone ? "" : ", doomed");
}

std::string Describe(const Completion& completion) {
  return absl::StrFormat("completion of %s %d (%s, %d bytes) %s",
                         std::string(Name(completion.operation)), completion.id,
                         std::string(Name(completion.status)), completion.bytes,
                         completion.cause.message());
}

}  // namespace metaroce::simulation
