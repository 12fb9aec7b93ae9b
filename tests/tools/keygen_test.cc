// `metaroce keygen`, and the commands with the key that it writes.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "command.h"
#include "lib/config/key_file.h"

namespace metaroce::cli {
namespace {

class Keygen : public testing::Test {
 protected:
  std::string NewKey(const std::string& name) const {
    std::string path = directory_.path() + "/" + name;
    EXPECT_EQ(RunCommand("keygen " + path).status, 0);
    return path;
  }
  std::vector<uint32_t> Ids() const { return crypto::IdsOf(ReadKeyFile(key_).value()); }

  TemporaryDirectory directory_;
  std::string key_ = NewKey("key");
};

TEST_F(Keygen, WritesANewKeyForItsOwnerAloneAndOverwritesNone) {
  EXPECT_EQ(std::filesystem::status(key_).permissions(), std::filesystem::perms{0600});
  const std::vector<uint32_t> ids = Ids();
  EXPECT_NE(crypto::IdsOf(ReadKeyFile(NewKey("another")).value()), ids);
  ExpectOneLineError(RunCommand("keygen " + key_), "exists");
  EXPECT_EQ(Ids(), ids);
  ExpectOneLineError(RunCommand("keygen " + key_ + "/below"), "cannot create");
  ExpectOneLineError(RunCommand("keygen"), "FILE");
  ExpectOneLineError(RunCommand("keygen -"), "FILE");
  ExpectOneLineError(RunCommand("keygen " + directory_.path()), "a directory");
}

TEST_F(Keygen, ChangesKeysInTwoStepsAndLosesNoneByMistake) {
  const uint32_t old_id = Ids().at(0);
  ExpectOneLineError(RunCommand("keygen --retire " + key_), "no old key");
  ASSERT_EQ(RunCommand("keygen --rotate " + key_).status, 0);
  const std::vector<uint32_t> both = Ids();
  ASSERT_THAT(both, testing::ElementsAre(testing::_, old_id));
  EXPECT_NE((both[0] ^ both[1]) & crypto::MasterKey::kSelector, 0);
  ExpectOneLineError(RunCommand("keygen --rotate " + key_), "--retire");
  EXPECT_EQ(Ids(), both);
  ASSERT_EQ(RunCommand("keygen --retire " + key_).status, 0);
  EXPECT_THAT(Ids(), testing::ElementsAre(both[0]));
}

TEST_F(Keygen, PerfAndPingWorkWithItOnIpv4AndIpv6) {
  const Launch launch = {.variables = {"METAROCE_PSP_KEY_FILE=" + key_}};
  for (const std::string planes : {"2", "::1"}) {
    const Output perf = RunCommand(
        "perf write_bw --local --verify --json -n 20 --faults corrupt=0.05 --planes " + planes,
        launch);
    ASSERT_EQ(perf.status, 0) << perf.err;
    const nlohmann::json report = nlohmann::json::parse(perf.out);
    EXPECT_EQ(report["verified"], true);
    EXPECT_GT(report["peer_counters"]["psp_auth_failures"], 0);
  }
  const Output ping = RunCommand("ping --local", launch);
  EXPECT_EQ(ping.status, 0) << ping.out << ping.err;
}

TEST_F(Keygen, AServerTurnsAwayOtherKeysAndServesItsOwn) {
  const std::string with_key = " --set psp_key_file=";
  Command server("perf write_bw -p 0 --bind 127.0.0.1" + with_key + key_);
  const std::string client = "perf write_bw 127.0.0.1 -n 5 -p " + server.AwaitPort();
  ExpectOneLineError(RunCommand(client), "psp_key_file");
  ExpectOneLineError(RunCommand(client + with_key + NewKey("another")), "psp_key_file");
  // It has read the file once and for all.
  std::filesystem::rename(key_, key_ + ".moved");
  const Output output = RunCommand(client + with_key + key_ + ".moved");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, testing::ContainsRegex("PSP *: key [0-9a-f]{8}"));
  EXPECT_EQ(server.Finish().status, 0);
}

TEST_F(Keygen, DevicesSaysWhichKeyIsSet) {
  const std::string with_key = " --set psp_key_file=" + key_;
  EXPECT_THAT(RunCommand("devices").out, testing::HasSubstr("PSP is off"));
  EXPECT_THAT(RunCommand("devices" + with_key).out, testing::HasSubstr(DescribeKeyIds(Ids())));
  EXPECT_EQ(nlohmann::json::parse(RunCommand("devices --json" + with_key).out)["psp"],
            DescribeKeyIds(Ids()));
}

TEST_F(Keygen, AKeyThatOthersCanReadIsRefusedWithTheFix) {
  std::filesystem::permissions(key_, std::filesystem::perms{0644});
  ExpectOneLineError(RunCommand("perf write_bw --local --set psp_key_file=" + key_),
                     "chmod 600 " + key_);
}

}  // namespace
}  // namespace metaroce::cli
