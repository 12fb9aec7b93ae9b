#include "lib/config/profiles.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <chrono>
#include <initializer_list>
#include <string>
#include <vector>

#include "metaroce/settings.h"
#include "tests/support/matchers.h"

namespace metaroce {
namespace {

using namespace std::chrono_literals;

std::string Chosen(const Config& config, std::initializer_list<const char*> hosts) {
  EXPECT_EQ(Validate(config), absl::OkStatus());
  std::vector<Endpoint> peer;
  for (const char* host : hosts) {
    EXPECT_EQ(inet_pton(AF_INET6, host, peer.emplace_back().host.data()), 1) << host;
  }
  return ChooseProfile(config, peer);
}

absl::Status Check(const Profile& profile) {
  return Validate(Config{.profiles = {{"far", profile}}});
}

TEST(ChooseProfile, TakesTheLongestPrefixToTheBit) {
  Config config;
  config.profiles["site"].prefixes = {"10.0.0.0/8", "FD00::/16"};
  config.profiles["hall"].prefixes = {"10.8.0.0/13", " fd00:0:0:80:: / 57 "};
  config.profiles["one"].prefixes = {"10.8.0.1", "fd00::1"};
  config.profiles["by-name"] = {};
  EXPECT_EQ(Chosen(config, {"::ffff:10.7.255.255"}), "site");
  EXPECT_EQ(Chosen(config, {"::ffff:10.8.0.0"}), "hall");
  EXPECT_EQ(Chosen(config, {"::ffff:10.8.0.1"}), "one");
  EXPECT_EQ(Chosen(config, {"::ffff:10.15.255.255"}), "hall");
  EXPECT_EQ(Chosen(config, {"::ffff:10.16.0.0"}), "site");
  EXPECT_EQ(Chosen(config, {"::ffff:11.0.0.0"}), "");
  EXPECT_EQ(Chosen(config, {"fd00::1"}), "one");
  EXPECT_EQ(Chosen(config, {"fd00:0:0:7f::1"}), "site");
  EXPECT_EQ(Chosen(config, {"fd00:0:0:ff::1"}), "hall");
  EXPECT_EQ(Chosen(config, {"a08::"}), "") << "it only starts with the bytes of 10.8";
}

TEST(ChooseProfile, LooksAtEveryPlaneAndBreaksATieByTheEarliest) {
  Config config;
  config.profiles["a"].prefixes = {"fd00:a::/32"};
  config.profiles["b"].prefixes = {"fd00:b::/32"};
  config.profiles["c"].prefixes = {"fd00:c::/48"};
  EXPECT_EQ(Chosen(config, {"::1", "fd00:a::1", "fd00:b::1"}), "a");
  EXPECT_EQ(Chosen(config, {"::1", "fd00:b::1", "fd00:a::1"}), "b");
  EXPECT_EQ(Chosen(config, {"fd00:a::1", "fd00:c::1"}), "c");
}

TEST(ChooseProfile, SeesIpv4AsItsMappedForm) {
  Config config;
  config.profiles["all"].prefixes = {"::/0"};
  EXPECT_EQ(Chosen(config, {"::ffff:10.0.0.1"}), "all");
  config.profiles["ipv4"].prefixes = {"0.0.0.0/0"};
  EXPECT_EQ(Chosen(config, {"::ffff:10.0.0.1"}), "ipv4");
  EXPECT_EQ(Chosen(config, {"fd00::1"}), "all");
  config.profiles["mapped"].prefixes = {"::ffff:0:0/96"};
  EXPECT_THAT(Validate(config), FailsSaying("profile ipv4", "also in profile mapped"));
}

TEST(Profile, NeedsPrefixesInCidrForm) {
  for (const char* text : {"", "/8", "10.8/16", "10.8.0.256", "10.8.*.*", "eth0", "fd00:::/8"}) {
    EXPECT_THAT(Check({{text}}), FailsSaying("profile far", text, "CIDR form"));
  }
  EXPECT_THAT(Check({{std::string("::\0x", 4)}}), FailsSaying("CIDR form"));
  for (const char* text : {"10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-8", "10.0.0.0/255.0.0.0"}) {
    EXPECT_THAT(Check({{text}}), FailsSaying(text, "0 to 32"));
  }
  EXPECT_THAT(Check({{"::/129"}}), FailsSaying("0 to 128"));
  EXPECT_THAT(Check({{"10.8.1.2/16"}}), FailsSaying("did you mean 10.8.0.0/16?"));
  EXPECT_THAT(Check({{"fd00:8::1/32"}}), FailsSaying("did you mean fd00:8::/32?"));
}

TEST(Profile, TakesEverySettingThatConnectCanStillChange) {
  for (const SettingInfo& setting : DescribeSettings()) {
    const absl::Status status = Check({.settings = {{setting.name, setting.default_value}}});
    if (!setting.per_qp) {
      EXPECT_THAT(status, FailsSaying(setting.name, "whole device"));
    } else if (setting.name == "mtu" || setting.name == "max_responses" ||
               setting.name == "rc_ordering") {
      EXPECT_THAT(status, FailsSaying(setting.name, "before Connect()"));
    } else {
      EXPECT_EQ(status, absl::OkStatus());
    }
  }
}

TEST(Profile, IsCheckedWhenWrittenInCode) {
  EXPECT_THAT(Check({.settings = {{"flwos", "2"}}}), FailsSaying("profile far", "mean flows?"));
  EXPECT_THAT(Check({.settings = {{"flows", "0"}}}), FailsSaying("profile far", "1 to 256"));
  EXPECT_THAT(Check({.settings = {{"flows", "2"}, {"FLOWS", "3"}}}), FailsSaying("twice"));
  EXPECT_THAT(Check({.settings = {{"max_rto", "1s"},
                                  {"min_rto", "1s"},
                                  {"fwnd_max", "256"},
                                  {"max_ack_age", "128"}}}),
              FailsSaying("profile far", "max_ack_age (128) times fwnd_max (256)"));
  for (const std::string& name : {std::string(), std::string("a.b"), std::string(65, 'a')}) {
    EXPECT_THAT(Validate(Config{.profiles = {{name, {}}}}), FailsSaying("cannot be named"));
  }
}

TEST(Profile, OverridesEvenWithADefaultValue) {
  Config config = {.transport = {.flows = 3, .timeout = 1s}};
  config.profiles["far"].settings = {{"flows", std::to_string(TransportConfig().flows)}};
  EXPECT_TRUE(WithProfile(config, "far", config.transport).value() ==
              TransportConfig{.timeout = 1s});
}

TEST(Profile, IsMadeAndChangedByDottedNames) {
  Config config;
  EXPECT_THAT(ApplySetting("profiles.far.flows", "2", config),
              FailsSaying("set profiles.far.prefixes first"));
  EXPECT_THAT(ApplySetting("profiles.far.prefixes", "10/8", config), FailsSaying("CIDR form"));
  EXPECT_THAT(ApplySetting("profiles.far", "2", config), FailsSaying("profiles.far.max_rto"));
  EXPECT_TRUE(config == Config());

  ASSERT_EQ(ApplySetting("profiles.far.prefixes", "10.0.0.0/8, ::1", config), absl::OkStatus());
  ASSERT_EQ(ApplySetting("profiles.far.flows", "2", config), absl::OkStatus());
  EXPECT_THAT(ApplySetting("profiles.fra.flows", "3", config), FailsSaying("did you mean far?"));
  EXPECT_THAT(ApplySetting("profiles.storage.flows", "3", config),
              FailsSaying("the device has far", "set profiles.storage.prefixes first"));
  EXPECT_TRUE(config == (Config{.profiles = {{"far", {{"10.0.0.0/8", "::1"}, {{"flows", "2"}}}}}}));
}

}  // namespace
}  // namespace metaroce
