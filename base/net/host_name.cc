#include "base/net/host_name.h"

#include <unistd.h>

#include <array>
#include <climits>

#include "absl/strings/ascii.h"
#include "base/net/ip_address.h"

namespace metaroce {

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 2> name = {};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

NameOf ClassifyName(const std::string& name, const std::string& host) {
  const auto first_label = [](const std::string& text) {
    return absl::AsciiStrToLower(text.substr(0, text.find('.')));
  };
  const std::string label = first_label(name);
  const std::string own = first_label(host);
  if (own.empty() || label == "localhost" || ParseIpAddress(name)) return NameOf::kOther;
  if (label == own) return NameOf::kHost;
  return label.starts_with(own + "-") ? NameOf::kInterface : NameOf::kOther;
}

}  // namespace metaroce
