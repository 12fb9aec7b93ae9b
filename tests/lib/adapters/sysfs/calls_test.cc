// Each way in which a program reaches a path. It runs under `metaroce run`.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

namespace fs = std::filesystem;

using ::testing::Contains;
using ::testing::IsSupersetOf;

constexpr char kLinkLayer[] = "/sys/class/infiniband/metaroce0/ports/1/link_layer";
constexpr char kNode[] = "/dev/infiniband/metaroce0";

// By its name in the ABI, which the headers may not lead to.
template <typename Result = int, typename... Arguments>
Result CallNamed(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

std::string Drain(int fd) {
  std::array<char, 64> text = {};
  const ssize_t size = read(fd, text.data(), text.size() - 1);
  close(fd);
  return size < 0 ? "unreadable" : text.data();
}

std::vector<std::string> Listing(const char* path) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(path)) names.push_back(entry.path().filename());
  return names;
}

TEST(SysfsCalls, EveryFormOfOpenReadsAFile) {
  const int classes = open("/sys/class", O_RDONLY);
  const char* const relative = kLinkLayer + sizeof("/sys/class");
  for (const char* name : {"open", "open64", "__open_2", "__open64_2"}) {
    EXPECT_EQ(Drain(CallNamed(name, kLinkLayer, O_RDONLY)), "Ethernet\n") << name;
  }
  for (const char* name : {"openat", "openat64", "__openat_2", "__openat64_2"}) {
    EXPECT_EQ(Drain(CallNamed(name, classes, relative, O_RDONLY)), "Ethernet\n") << name;
  }
  for (const char* name : {"fopen", "fopen64"}) {
    FILE* const file = CallNamed<FILE*>(name, kLinkLayer, "re");
    ASSERT_NE(file, nullptr) << name;
    EXPECT_EQ(fgetc(file), 'E');
    fclose(file);
  }
  close(classes);
}

TEST(SysfsCalls, EveryFormOfStatFindsAnAccessibleCharacterDevice) {
  struct stat status = {};
  const auto is_device = [&](int result) {
    return result == 0 && S_ISCHR(std::exchange(status.st_mode, 0));
  };
  EXPECT_TRUE(is_device(stat(kNode, &status)));
  EXPECT_TRUE(is_device(lstat(kNode, &status)));
  const int directory = open("/dev/infiniband", O_RDONLY);
  EXPECT_TRUE(is_device(fstatat(directory, "metaroce0", &status, AT_SYMLINK_NOFOLLOW)));
  for (const char* name : {"__xstat", "__xstat64", "__lxstat", "__lxstat64"}) {
    EXPECT_TRUE(is_device(CallNamed(name, 0, kNode, &status))) << name;
  }
  for (const char* name : {"__fxstatat", "__fxstatat64"}) {
    EXPECT_TRUE(is_device(CallNamed(name, 0, directory, "metaroce0", &status, 0))) << name;
  }
  struct statx extended = {};
  EXPECT_EQ(statx(directory, "metaroce0", 0, STATX_TYPE, &extended), 0);
  EXPECT_TRUE(S_ISCHR(extended.stx_mode));
  EXPECT_EQ(access(kNode, R_OK | W_OK), 0);
  EXPECT_EQ(Drain(open(kNode, O_RDWR)), "");
  close(directory);
}

TEST(SysfsCalls, ListingsHaveOurEntriesOnceBesideTheHosts) {
  EXPECT_THAT(Listing("/sys/class"), IsSupersetOf({"net", "infiniband_verbs"}));
  EXPECT_THAT(Listing("/sys/class"), Contains("infiniband").Times(1));
  EXPECT_THAT(Listing("/dev"), Contains("infiniband").Times(1));
  for (const char* path :
       {"/sys/class/infiniband", "/sys/class/infiniband_verbs/", "/dev//infiniband"}) {
    EXPECT_THAT(Listing(path), Contains("metaroce0").Times(1)) << path;
  }
  EXPECT_THAT(Listing("/proc/self"), testing::Not(Contains("infiniband")));
}

TEST(SysfsCalls, AStreamThatIsClosedAmidOurEntriesLeavesNoneForTheNext) {
  DIR* const stream = opendir("/sys/class");
  while (std::string(readdir(stream)->d_name) != "net") continue;
  closedir(stream);
  EXPECT_THAT(Listing("/proc/self"), testing::Not(Contains("infiniband")));
}

TEST(SysfsCalls, ScandirFiltersAndSortsOurEntriesToo) {
  dirent** list = nullptr;
  const auto wanted = [](const dirent* entry) -> int {
    return entry->d_name == std::string("infiniband") || entry->d_name == std::string("net");
  };
  ASSERT_EQ(scandir("/sys/class", &list, wanted, alphasort), 2);
  EXPECT_STREQ(list[0]->d_name, "infiniband");
  EXPECT_EQ(scandir("/sys/class/infiniband/metaroce0/ports/1/gids", &list, nullptr, nullptr), 4);
}

TEST(SysfsCalls, GlobAndNftwGiveThePathsThatTheProgramKnows) {
  glob_t found = {};
  ASSERT_EQ(glob("/sys/class/inf*d/met*/ports/*/link_l*", 0, nullptr, &found), 0);
  EXPECT_THAT(std::vector<std::string>(found.gl_pathv, found.gl_pathv + found.gl_pathc),
              testing::ElementsAre(kLinkLayer));
  globfree(&found);

  const auto visit = [](const char* path, const struct stat*, int, FTW* place) -> int {
    return path == std::string(kLinkLayer) && path + place->base == std::string("link_layer");
  };
  EXPECT_EQ(nftw("/sys/class/infiniband/metaroce0", visit, 8, 0), 1);
}

TEST(SysfsCalls, DotsLeadInAndOut) {
  EXPECT_EQ(fs::canonical("/sys/class/./infiniband/metaroce0/ports/../ports/1/link_layer"),
            kLinkLayer);
  EXPECT_EQ(fs::canonical(kNode), kNode);
  std::array<char, PATH_MAX> text = {};
  EXPECT_STREQ(CallNamed<char*>("__realpath_chk", kLinkLayer, text.data(), text.size()),
               kLinkLayer);
  EXPECT_EQ(fs::canonical("/sys/class/infiniband/../net"), "/sys/class/net");

  const fs::path before = fs::current_path();
  fs::current_path("/sys/class/infiniband/metaroce0");
  EXPECT_EQ(fs::current_path(), "/sys/class/infiniband/metaroce0");
  EXPECT_EQ(Drain(open("ports/1/link_layer", O_RDONLY)), "Ethernet\n");
  EXPECT_TRUE(fs::equivalent("../..", "/sys/class"));
  fs::current_path(before);
}

TEST(SysfsCalls, ErrorsAreThoseOfSysfs) {
  const auto error_of = [](const char* path, int flags) {
    return open(path, flags) < 0 ? errno : 0;
  };
  EXPECT_EQ(error_of("/sys/class/infiniband/absent", O_RDONLY), ENOENT);
  EXPECT_EQ(error_of("/sys/class/infinibandit", O_RDONLY), ENOENT);
  EXPECT_EQ(error_of((kLinkLayer + std::string("/")).c_str(), O_RDONLY), ENOTDIR);
  EXPECT_EQ(error_of(kLinkLayer, O_WRONLY), EACCES);
  EXPECT_EQ(error_of(("/sys/class/infiniband/" + std::string(5000, 'x')).c_str(), O_RDONLY),
            ENAMETOOLONG);
  EXPECT_EQ(CallNamed("open", static_cast<const char*>(nullptr), O_RDONLY), -1);
  EXPECT_EQ(errno, EFAULT);
}

volatile sig_atomic_t first_letter = 0;
volatile sig_atomic_t children_ended = 0;

TEST(SysfsCalls, AHandlerInAForkedChildReadsAFileAndSeesNoProcessOfOurs) {
  const auto child = [] {
    // So that the files must be written anew.
    const Variable planes("METAROCE_PLANES", "127.0.0.7");
    std::signal(SIGCHLD, [](int) { children_ended = 1; });
    std::signal(SIGUSR1, [](int) {
      uint8_t letter = 0;
      if (read(open(kLinkLayer, O_RDONLY), &letter, 1) == 1) first_letter = letter;
    });
    std::raise(SIGUSR1);
    _exit(first_letter == 'E' && children_ended == 0 && waitpid(-1, nullptr, __WALL) < 0 ? 0 : 1);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace metaroce::test
