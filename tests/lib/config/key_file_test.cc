#include "lib/config/key_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "metaroce/settings.h"
#include "tests/support/key_file.h"

namespace metaroce {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kNewKey = "34448a064292601b11a0978f56a2d34cf3fc35ede1a6bc04f8db3e5243a2b0ca";
constexpr const char* kOldKey = "563952565d3a78ae773ec1b779f2f2d99f4a7f53a6fbb9b07d5b71f39364d739";
constexpr uint32_t kNewId = 0x5823e70f;
constexpr uint32_t kOldId = 0x5bed62ea;

std::vector<uint32_t> IdsInText(const std::string& text) {
  return crypto::IdsOf(ReadKeyFile(test::KeyFile(text, 0600).path()).value());
}

std::string RefusalOfText(const std::string& text, mode_t mode = 0600) {
  return std::string(ReadKeyFile(test::KeyFile(text, mode).path()).status().message());
}

std::string KeyLine(const std::string& digits = kNewKey) { return "key = \"" + digits + "\"\n"; }

// Users have stored such files, so this text must open in every later release.
TEST(KeyFile, OpensVersionOneAndWritesItTheSame) {
  const std::string text =
      "# A PSP key file of metaroce. Whoever can read it can join the cluster.\n"
      "version = 1\n"
      "key = \"34448a064292601b11a0978f56a2d34cf3fc35ede1a6bc04f8db3e5243a2b0ca\"  # id 5823e70f\n"
      "old_key = \"563952565d3a78ae773ec1b779f2f2d99f4a7f53a6fbb9b07d5b71f39364d739\"  # id "
      "5bed62ea\n";
  EXPECT_THAT(IdsInText(text), ElementsAre(kNewId, kOldId));
  EXPECT_EQ(KeyFileText(ReadKeyFile(test::KeyFile(text, 0400).path()).value()), text);
}

TEST(KeyFile, ReadsTheSameAsPeopleSaveIt) {
  const std::string key = kNewKey;
  for (const std::string& text :
       {"\xef\xbb\xbfversion = 1\r\nkey = \"" + key + "\"\r\n", "key=" + key + "\nversion=1",
        "  version = 1\n\n  key = ' " + absl::AsciiStrToUpper(key) + " '\n",
        "version = 1\n" + KeyLine() + "old_" + KeyLine()}) {
    EXPECT_THAT(IdsInText(text), ElementsAre(kNewId)) << text;
  }
}

TEST(KeyFile, IsRefusedIfOthersCanReadOrChangeIt) {
  const std::string text = "version = 1\n" + KeyLine();
  for (const mode_t mode : {0640, 0604}) {
    EXPECT_THAT(RefusalOfText(text, mode), AllOf(HasSubstr("can read"), HasSubstr("chmod 600 /")));
  }
  EXPECT_THAT(RefusalOfText(text, 0620), HasSubstr("can change"));
}

TEST(KeyFile, NamesEachMistakeWithoutShowingTheKey) {
  const std::string key = kNewKey;
  const std::string version = "version = 1\n";
  const std::pair<std::string, const char*> cases[] = {
      {"", "no version"},
      {key, "not a key file"},
      {version, "no key"},
      {version + "old_" + KeyLine(), "no key"},
      {"version = 2\n" + KeyLine(), "has version 2"},
      {version + KeyLine(key.substr(1)), ":2: key is not 64 hexadecimal digits"},
      {version + KeyLine(key.substr(1) + "g"), ":2: key is not 64"},
      {version + KeyLine() + "old_" + KeyLine(std::string(kOldKey) + "0"), ":3: old_key is not 64"},
      {version + KeyLine() + KeyLine(), "each name once"},
      {version + KeyLine() + key + " = 1\n", ":3: a key file has only"},
      {version + "key = \"" + key, "not a key file"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(RefusalOfText(text), AllOf(HasSubstr(cause), Not(HasSubstr(key.substr(8, 8)))));
  }
  EXPECT_THAT(std::string(ReadKeyFile("/").status().message()), HasSubstr("a directory"));
}

TEST(KeyFile, AKeyInPlaceOfTheFilesNameIsNotShown) {
  const std::string key(64, 'c');
  Config config;
  for (const absl::Status& status :
       {KeysOf({.psp_key_file = key}).status(), KeysOf({.psp_key_file = KeyLine(key)}).status(),
        ApplySetting("psp_key_file", "version = 1\n" + KeyLine(key), config)}) {
    EXPECT_THAT(std::string(status.message()),
                AllOf(HasSubstr("looks like a key"), Not(HasSubstr("cccc"))));
  }
}

TEST(KeyFile, TheSettingNamesAFileThatMustBeThere) {
  EXPECT_TRUE(KeysOf({}).value().empty());
  EXPECT_THAT(std::string(KeysOf({.psp_key_file = "/absent/key"}).status().message()),
              HasSubstr("psp_key_file: /absent/key: there is no such file"));
  const test::KeyFile file;
  setenv("HOME", "/proc", 1);
  EXPECT_EQ(KeysOf({.psp_key_file = "~" + file.path().substr(5)}).value().size(), 1);
}

}  // namespace
}  // namespace metaroce
