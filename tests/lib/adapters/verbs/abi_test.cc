// What programs and providers of each rdma-core find when they load the library.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <set>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::Each;

// As NAME@VERSION.
std::set<std::string> Exports(const std::string& library) {
  std::set<std::string> symbols;
  FILE* const listing = popen((NM " --dynamic --defined-only '" + library + "'").c_str(), "r");
  if (listing == nullptr) return symbols;
  char kind = 0;
  std::array<char, 1024> text = {};
  while (std::fscanf(listing, "%*s %c %1023s", &kind, text.data()) == 2) {
    std::string name = text.data();
    if (const size_t at = name.find("@@"); at != std::string::npos) name.erase(at, 1);
    if (kind != 'A') symbols.insert(name);
  }
  EXPECT_EQ(pclose(listing), 0);
  return symbols;
}

// Calls a function that the installed headers may lack.
template <typename Result, typename... Arguments>
Result Call(void* symbol, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(symbol)(arguments...);
}

void* Ours(const char* name, const std::string& version) {
  void* const symbol = dlvsym(dlopen(OUR_LIBRARY, RTLD_NOW), name, ("IBVERBS_" + version).c_str());
  EXPECT_NE(symbol, nullptr) << name << '@' << version;
  return symbol;
}

// ---- Beside a real libibverbs

struct Release {
  const char* name;
  std::filesystem::path library;
};

void PrintTo(const Release& release, std::ostream* out) { *out << release.name; }

class VerbsRelease : public ::testing::TestWithParam<Release> {
 protected:
  void SetUp() override {
    if (!exists(library_)) {
      GTEST_SKIP() << "conda-forge's rdma-core is missing; ./run test --all installs it if you "
                      "have micromamba";
    }
  }

  const std::filesystem::path library_ = GetParam().library;
};

TEST_P(VerbsRelease, EachOfItsSymbolsIsOursAtTheSameVersion) {
  const std::set<std::string> ours = Exports(OUR_LIBRARY);
  const std::set<std::string> theirs = Exports(library_);
  EXPECT_TRUE(theirs.contains("ibv_reg_mr@IBVERBS_1.1"));
  for (const std::string& symbol : theirs) {
    EXPECT_TRUE(ours.contains(symbol)) << "exports.txt lacks " << symbol;
  }
}

// This program has loaded our library, so theirs bind to it.
TEST_P(VerbsRelease, ItsProvidersLoadAndDisownOurDevice) {
  const std::filesystem::path directory = library_.parent_path();
  for (const auto& file : std::filesystem::directory_iterator(directory / "libibverbs")) {
    EXPECT_NE(dlopen(file.path().c_str(), RTLD_NOW), nullptr) << dlerror();
  }
  void* const mlx5 = dlopen((directory / "libmlx5.so.1").c_str(), RTLD_NOW);
  ASSERT_NE(mlx5, nullptr) << dlerror();
  void* const efa = dlopen((directory / "libefa.so.1").c_str(), RTLD_NOW);
  ASSERT_NE(efa, nullptr) << dlerror();
  ASSERT_EQ(dlsym(mlx5, "ibv_open_device"), Ours("ibv_open_device", "1.1"));

  const Host host;
  std::array<uint64_t, 128> attributes = {};
  EXPECT_FALSE(Call<bool>(dlsym(mlx5, "mlx5dv_is_supported"), host.context->device));
  EXPECT_EQ(Call<void*>(dlsym(mlx5, "mlx5dv_open_device"), host.context->device, &attributes),
            nullptr);
  EXPECT_EQ(Call<int>(dlsym(mlx5, "mlx5dv_query_device"), host.context, &attributes), EOPNOTSUPP);
  EXPECT_EQ(Call<int>(dlsym(efa, "efadv_query_device"), host.context, &attributes,
                      uint32_t{sizeof(attributes)}),
            EOPNOTSUPP);
}

INSTANTIATE_TEST_SUITE_P(Installed, VerbsRelease,
                         ::testing::Values(Release{"rdma-core", INSTALLED_LIBRARY}));
#ifdef CONDA_FORGE_LIBRARY
INSTANTIATE_TEST_SUITE_P(CondaForge, VerbsRelease,
                         ::testing::Values(Release{"rdma-core", CONDA_FORGE_LIBRARY}));
#endif

// ---- Symbols

TEST(VerbsAbi, ItExportsOneFunctionOfItsOwn) {
  EXPECT_THAT(
      Exports(OUR_LIBRARY),
      Each(ContainsRegex("^(_*(ibv|verbs|ioctl)_[a-z0-9_]+|m[a-z]+_to_ibv_rate|execute_ioctl|"
                         "metaroce_in_verbs_call)@IBVERBS_")));
}

TEST(VerbsAbi, PrivateCallsWorkAtEachVersion) {
  const Host host;
  for (const std::string release : {"34", "57", "59", "64", "65"}) {
    const std::string version = "PRIVATE_" + release;
    int type = 0;
    EXPECT_EQ(Call<int>(Ours("ibv_query_gid_type", version), host.context, uint8_t{1}, 0U, &type),
              0);
    EXPECT_EQ(type, 1);
    EXPECT_EQ(Call<int>(Ours("ibv_query_gid_type", version), host.context, uint8_t{2}, 0U, &type),
              -1);
    EXPECT_STREQ(Call<const char*>(Ours("ibv_wr_opcode_str", version), IBV_WR_DRIVER1), "driver1");
    errno = 0;
    Call<void>(Ours(("verbs_register_driver_" + release).c_str(), version), nullptr);
    EXPECT_EQ(errno, 0);
  }
}

TEST(VerbsAbi, ARefusedCallFailsAsItsTypeSays) {
  const Host host;
  const auto refused = [&]<typename Result>(const char* name, const char* version, Result result) {
    void* const symbol = Ours(name, version);
    errno = 0;
    EXPECT_EQ(Call<Result>(symbol, host.context, nullptr), result) << name;
    EXPECT_EQ(errno, EOPNOTSUPP) << name;
  };
  void* const null = nullptr;
  refused("ibv_alloc_dmah", "1.15", null);
  refused("ibv_create_comp_cntr", "1.18", null);
  refused("verbs_open_device", "PRIVATE_34", null);
  refused("ibv_dmabuf_heap_alloc", "PRIVATE_65", null);
  refused("ibv_dm_export_dmabuf_fd", "1.16", -1);
  refused("ibv_close_device", "1.0", -1);
  refused("ibv_dealloc_dmah", "1.15", EOPNOTSUPP);
  refused("ibv_cmd_alloc_pd", "PRIVATE_59", EOPNOTSUPP);
}

TEST(VerbsAbi, AProgramThatLoadsItByVersionGetsTheRightCall) {
  void* const library = dlopen(OUR_LIBRARY, RTLD_NOW);
  ASSERT_NE(library, nullptr);
  const auto list_of = [&](const char* version) {
    return reinterpret_cast<decltype(&ibv_get_device_list)>(
        dlvsym(library, "ibv_get_device_list", version))(nullptr);
  };
  EXPECT_EQ(ErrnoOf(list_of("IBVERBS_1.0")), EOPNOTSUPP);
  ibv_device** const list = list_of("IBVERBS_1.1");
  EXPECT_STREQ(ibv_get_device_name(list[0]), "metaroce0");
  EXPECT_EQ(list[1], nullptr);
  ibv_free_device_list(list);
}

TEST(VerbsAbi, NamesAndRatesAreThoseOfTheInstalledLibrary) {
  void* const ours = dlopen(OUR_LIBRARY, RTLD_NOW);
  void* const installed = dlopen(INSTALLED_LIBRARY, RTLD_NOW);
  ASSERT_TRUE(ours != nullptr && installed != nullptr && ours != installed);
  const auto compare = [&]<typename Result>(const char* name, int first, int last) {
    for (int value = first; value <= last; ++value) {
      const auto call = [&](void* library) {
        void* const symbol = dlsym(library, name);
        if constexpr (std::is_same_v<Result, int>) {
          return reinterpret_cast<int (*)(ibv_rate)>(symbol)(static_cast<ibv_rate>(value));
        } else {
          return std::string(reinterpret_cast<const char* (*)(Result)>(symbol)(Result(value)));
        }
      };
      EXPECT_EQ(call(ours), call(installed)) << name << " of " << value;
    }
  };
  compare.operator()<ibv_wc_status>("ibv_wc_status_str", 0, IBV_WC_TM_RNDV_INCOMPLETE);
  compare.operator()<ibv_event_type>("ibv_event_type_str", 0, IBV_EVENT_WQ_FATAL);
  compare.operator()<ibv_node_type>("ibv_node_type_str", -1, IBV_NODE_UNSPECIFIED);
  compare.operator()<ibv_port_state>("ibv_port_state_str", 0, IBV_PORT_ACTIVE_DEFER);
  compare.operator()<int>("ibv_rate_to_mbps", 0, IBV_RATE_600_GBPS);
  compare.operator()<int>("ibv_rate_to_mult", 0, IBV_RATE_600_GBPS);
  EXPECT_EQ(mult_to_ibv_rate(16), IBV_RATE_40_GBPS);
  EXPECT_EQ(mbps_to_ibv_rate(10000), IBV_RATE_10_GBPS);
}

TEST(VerbsAbi, ThePortsSpeedIsThatOfItsLink) {
  const Host host;
  ibv_port_attr port;
  ASSERT_EQ(ibv_query_port(host.context, 1, &port), 0);
  // Loopback has no rate, and so shows one lane of 10 Gbit/s.
  EXPECT_EQ(port.active_width, 1);
  EXPECT_EQ(port.active_speed, 4);
  void* const query = Ours("ibv_query_port_speed", "1.16");
  uint64_t speed = 0;
  EXPECT_EQ(Call<int>(query, host.context, 1U, &speed), 0);
  EXPECT_EQ(speed, 100);
  EXPECT_EQ(Call<int>(query, host.context, 2U, &speed), EINVAL);
}

// ---- Structures

TEST(VerbsAbi, MembersThatOurHeadersLackAreNull) {
  const Host host;
  const auto pointers_at = [](const void* address, int first) {
    const auto* const start = static_cast<void* const*>(address) + first;
    return std::vector(start, start + 8);
  };
  EXPECT_THAT(pointers_at(verbs_get_ctx(host.context), -8), Each(nullptr));
  EXPECT_THAT(pointers_at(host.context->device + 1, 0), Each(nullptr));

  ibv_qp_init_attr_ex init = host.QpInit();
  init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  EXPECT_THAT(pointers_at(ibv_qp_to_qp_ex(host.MakeQp(init)) + 1, 0), Each(nullptr));
  ibv_cq_init_attr_ex cq = {};
  cq.cqe = 1;
  EXPECT_THAT(pointers_at(ibv_create_cq_ex(host.context, &cq) + 1, 0), Each(nullptr));
}

TEST(VerbsAbi, AQueryFillsJustTheSizeThatItIsGiven) {
  const Host host;
  const verbs_context& table = *verbs_get_ctx(host.context);
  const auto check = [](size_t known, auto query) {
    for (const size_t size : {known - 8, known + 64}) {
      std::vector<uint8_t> bytes(known + 128, 0xaa);
      ASSERT_EQ(query(static_cast<void*>(bytes.data()), size), 0);
      EXPECT_NE(bytes[0], 0xaa);
      for (size_t i = std::min(size, known); i < bytes.size(); ++i) {
        ASSERT_EQ(bytes[i], i < size ? 0 : 0xaa) << "byte " << i << " of " << size;
      }
    }
  };
  check(sizeof(ibv_port_attr), [&](void* out, size_t size) {
    return (table.query_port)(host.context, 1, static_cast<ibv_port_attr*>(out), size);
  });
  check(sizeof(ibv_device_attr_ex), [&](void* out, size_t size) {
    return table.query_device_ex(host.context, nullptr, static_cast<ibv_device_attr_ex*>(out),
                                 size);
  });
}

}  // namespace
}  // namespace metaroce::test
