// One row of the table of settings: a name, a member of the configuration, and a kind of value.

#ifndef METAROCE_LIB_CONFIG_SETTING_H_
#define METAROCE_LIB_CONFIG_SETTING_H_

#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/text/text.h"
#include "lib/config/kinds.h"
#include "metaroce/config.h"

namespace metaroce {

class Setting {
 public:
  Setting(absl::string_view name, absl::string_view help) : name_(name), help_(help) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  virtual ~Setting() = default;

  absl::string_view name() const { return name_; }
  absl::string_view help() const { return help_; }

  virtual bool per_qp() const = 0;
  virtual std::string Accepts() const = 0;
  virtual std::string Format(const Config& config) const = 0;

  // On error `config` is unchanged.
  virtual absl::Status Apply(absl::string_view text, Config& config) const = 0;

  virtual absl::Status Check(const Config& config) const = 0;
  // A setting of the whole device has nothing to check here.
  virtual absl::Status Check(const TransportConfig& config) const = 0;

 private:
  absl::string_view name_;
  absl::string_view help_;
};

// `Owner` is Config or TransportConfig, and `Kind` is one of kinds.h.
template <typename Owner, typename Member, typename Kind>
class MemberSetting final : public Setting {
 public:
  MemberSetting(absl::string_view name, Member Owner::* member, Kind kind, absl::string_view help)
      : Setting(name, help), member_(member), kind_(std::move(kind)) {}

  bool per_qp() const override { return kPerQp; }
  std::string Accepts() const override { return kind_.Accepts(); }
  std::string Format(const Config& config) const override {
    return kind_.Format(static_cast<Value>(OwnerIn(config).*member_));
  }

  absl::Status Apply(absl::string_view text, Config& config) const override {
    absl::StatusOr<Value> value = kinds::Read(kind_, text);
    if (!value.ok()) return CannotBe(name(), text, Accepts(), value.status().message());
    OwnerIn(config).*member_ = static_cast<Member>(*std::move(value));
    return absl::OkStatus();
  }

  absl::Status Check(const Config& config) const override { return CheckIn(OwnerIn(config)); }
  absl::Status Check([[maybe_unused]] const TransportConfig& config) const override {
    if constexpr (kPerQp) return CheckIn(config);
    return absl::OkStatus();
  }

 private:
  using Value = typename Kind::Value;
  static constexpr bool kPerQp = std::is_same_v<Owner, TransportConfig>;

  static auto& OwnerIn(auto& config) {
    if constexpr (kPerQp) {
      return config.transport;
    } else {
      return config;
    }
  }

  absl::Status CheckIn(const Owner& owner) const {
    const auto value = static_cast<Value>(owner.*member_);
    if (kind_.Allows(value)) return absl::OkStatus();
    return CannotBe(name(), kind_.Format(value), Accepts(), "");
  }

  Member Owner::* member_;
  Kind kind_;
};

// The table, in the order of the reference page.
std::span<const Setting* const> AllSettings();

// Fails with the nearest name that there is, among the settings and `other_keys`.
absl::StatusOr<const Setting*> FindSetting(absl::string_view name,
                                           std::span<const absl::string_view> other_keys = {});

// The error for two spellings of one name.
absl::Status SetTwice(absl::string_view name);

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_SETTING_H_
