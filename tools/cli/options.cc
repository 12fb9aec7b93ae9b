#include "tools/cli/options.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/process/log.h"
#include "base/status.h"
#include "lib/config/kinds.h"
#include "lib/config/setting.h"
#include "base/text/text.h"
#include "base/text/units.h"
#include "metaroce/settings.h"
#include "tools/validate/launcher.h"

namespace metaroce::cli {
absl::Status Takes(const char* flag, const absl::AlphaNum& right, const std::string& text,
                   absl::string_view hint) {
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " takes ", right, ", not ", Quote(text), hint.empty() ? "" : "; ", hint));
}

namespace {

// Each Read leaves `out` alone if the flag is absent.
template <typename Kind, typename T>
absl::Status ReadKind(const char* name, const Flag& flag, const Kind& kind, T& out) {
  if (!flag) return absl::OkStatus();
  const auto value = kinds::Read(kind, *flag);
  if (!value.ok()) return Takes(name, kind.Accepts(), *flag, value.status().message());
  out = static_cast<T>(*value);
  return absl::OkStatus();
}

template <typename T>
absl::Status ReadNumber(const char* name, const Flag& flag, uint64_t least, uint64_t most, T& out) {
  return ReadKind(name, flag, kinds::Count{least, most}, out);
}

template <typename T>
absl::Status ReadSize(const char* name, const Flag& flag, uint64_t least, T& out) {
  if (!flag) return absl::OkStatus();
  const absl::StatusOr<uint64_t> size = kinds::Read(kinds::Size{least, bench::kMaxSize}, *flag);
  if (!size.ok()) {
    return Takes(name, absl::StrCat("a size from ", least, " to 1G, such as 4096, 64K or 1M"),
                 *flag, size.status().message());
  }
  out = *size;
  return absl::OkStatus();
}

template <typename T>
absl::Status ReadDuration(const Flag& flag, T& out, const char* name = "--duration") {
  if (!flag) return absl::OkStatus();
  std::string text = Tidy(*flag);
  // Only to a bare number: "5m" is a slip, and must not pass for "5ms".
  if (text.find_first_not_of("0123456789.") == std::string::npos) text += "s";
  const absl::StatusOr<Duration> duration = ParseDuration(text);
  if (!duration.ok() || *duration <= Duration::zero() || *duration > bench::kMaxDuration) {
    return Takes(name, "a time above 0 and within 30 days, such as 10 (seconds) or 200ms", *flag);
  }
  out = *duration;
  return absl::OkStatus();
}

absl::Status ReadCpus(const Flag& flag, bool client_here, bool server_here, bench::Cpus& out) {
  if (!flag && client_here && server_here) out = bench::SplitCpus();
  if (!flag || CanonicalName(*flag) == "none") return absl::OkStatus();
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(Tidy(*flag), absl::MaxSplits(',', 1));
  int client = 0;
  int server = 0;
  if (!absl::SimpleAtoi(parts.first, &client) || !absl::SimpleAtoi(parts.second, &server)) {
    return Takes("--cpus", "the client's CPU and the server's, such as 0,1, or none", *flag);
  }
  if (client_here) METAROCE_RETURN_IF_ERROR(bench::CheckCpu(client));
  if (server_here) METAROCE_RETURN_IF_ERROR(bench::CheckCpu(server));
  out = {.client = {client}, .server = {server}};
  return absl::OkStatus();
}

// In the order in which they apply.
absl::StatusOr<NamedValues> ListSettings(const DeviceFlags& flags) {
  NamedValues settings;
  for (const std::string& setting : flags.settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) {
      return Takes("--set", "NAME=VALUE, such as min_rto=500us", setting);
    }
    settings.emplace_back(setting.substr(0, equals), setting.substr(equals + 1));
  }
  if (flags.provider) settings.emplace_back("provider", *flags.provider);
  if (flags.planes) settings.emplace_back("planes", *flags.planes);
  if (flags.faults) settings.emplace_back("faults", *flags.faults);
  return settings;
}

absl::StatusOr<Config> ReadConfig(const Flag& file, const NamedValues& settings) {
  METAROCE_ASSIGN_OR_RETURN(Config config, ConfigFromEnvironment(file.value_or("")));
  for (const auto& [name, value] : settings) {
    METAROCE_RETURN_IF_ERROR(ApplySetting(name, value, config));
  }
  METAROCE_RETURN_IF_ERROR(Validate(config));
  return config;
}

// The file that a flag or else a variable names, or "". The path is absolute, because the program
// may change its directory before it opens a device.
std::string ReadPath(const Flag& flag, const char* variable) {
  const char* value = std::getenv(variable);
  std::string path = flag.value_or("");
  if (path.empty() && value != nullptr) path = std::string(Trim(value));
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute.string();
}

absl::Status AddVariable(const std::string& name, const std::string& value, const Config& config,
                         NamedValues& variables) {
  const absl::StatusOr<const Setting*> setting = FindSetting(name);
  if (!setting.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--set cannot pass ", name, " to a program; put profiles in a file, for --config"));
  }
  // A blank variable would count as unset, and so let the file's value through.
  variables.emplace_back(absl::StrCat("METAROCE_", absl::AsciiStrToUpper((*setting)->name())),
                         Trim(value).empty() ? (*setting)->Format(config) : value);
  return absl::OkStatus();
}

absl::Status ReadAtomicType(const Flag& flag, bench::Parameters& parameters) {
  if (!flag) return absl::OkStatus();
  if (parameters.test->verb != bench::Verb::kAtomic) {
    return absl::InvalidArgumentError("--atomic_type is for atomic_bw and atomic_lat");
  }
  const std::string type = absl::AsciiStrToUpper(CanonicalName(*flag));
  parameters.compare_swap = type == "CMP_AND_SWAP";
  if (type == parameters.atomic_type()) return absl::OkStatus();
  return Takes("--atomic_type", "FETCH_AND_ADD or CMP_AND_SWAP", *flag);
}

absl::StatusOr<bench::Parameters> ReadParameters(const PerfFlags& flags) {
  if (flags.test.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("name a test: ", bench::TestNames()));
  }
  bench::Parameters parameters = {
      .all_sizes = flags.all_sizes, .bidirectional = flags.bidirectional, .verify = flags.verify};
  METAROCE_ASSIGN_OR_RETURN(parameters.test, bench::FindTest(CanonicalName(flags.test)));
  METAROCE_RETURN_IF_ERROR(ReadSize("--size", flags.size, 1, parameters.size));
  METAROCE_RETURN_IF_ERROR(
      ReadNumber("--iters", flags.iterations, 1, bench::kMaxIterations, parameters.iterations));
  METAROCE_RETURN_IF_ERROR(ReadDuration(flags.duration, parameters.duration));
  METAROCE_RETURN_IF_ERROR(ReadNumber("--qp", flags.qps, 1, bench::kMaxQps, parameters.qps));
  METAROCE_RETURN_IF_ERROR(
      ReadNumber("--tx-depth", flags.depth, 1, bench::kMaxDepth, parameters.depth));
  METAROCE_RETURN_IF_ERROR(
      ReadNumber("--outs", flags.max_reads, 1, bench::kMaxReads, parameters.max_reads));
  METAROCE_RETURN_IF_ERROR(ReadSize("--working-set", flags.working_set, 1, parameters.working_set));
  METAROCE_RETURN_IF_ERROR(ReadAtomicType(flags.atomic_type, parameters));
  METAROCE_RETURN_IF_ERROR(bench::Validate(parameters));
  return parameters;
}

absl::Status ReadEnds(const PerfFlags& flags, bench::PerfOptions& options) {
  const bool client = !flags.host.empty();
  if (flags.local && client) return absl::InvalidArgumentError("give HOST or --local, not both");
  if (flags.bind && (flags.local || client)) {
    return absl::InvalidArgumentError("--bind is for a server, which has no HOST and no --local");
  }
  options.host = flags.host;
  options.local = flags.local;
  options.bind = flags.bind.value_or(options.bind);
  METAROCE_RETURN_IF_ERROR(
      ReadNumber("--port", flags.port, client ? 1 : 0, UINT16_MAX, options.port));
  return ReadCpus(flags.cpus, client || flags.local, !client, options.cpus);
}

// Bus bandwidth is in GB/s, as nccl-tests has it. A unit of bits stays, and so is refused.
Flag WithoutGigabytes(const Flag& flag) {
  if (!flag) return flag;
  std::string text = Tidy(*flag);
  for (const absl::string_view unit : {"GB/s", "GB/S", "gb/s", "GBps", "GB", "gb", "G", "g"}) {
    if (absl::EndsWith(text, unit)) return text.substr(0, text.size() - unit.size());
  }
  return text;
}

absl::Status ReadThresholds(const ValidateFlags& flags, validate::Thresholds& out) {
  constexpr kinds::Rate kAnyRate = {0, 1'000'000};
  METAROCE_RETURN_IF_ERROR(ReadKind("--min-share", flags.min_share, kinds::Real{0, 1}, out.share));
  METAROCE_RETURN_IF_ERROR(ReadKind("--min-plane", flags.min_plane, kAnyRate, out.plane_gbps));
  METAROCE_RETURN_IF_ERROR(ReadKind("--min-link", flags.min_link, kAnyRate, out.link_gbps));
  return ReadKind("--min-busbw", WithoutGigabytes(flags.min_busbw), kinds::Real{0, 1'000'000},
                  out.bus_gbytes_per_s);
}

absl::Status ReadMeeting(const ValidateFlags& flags, validate::Meeting& out) {
  const validate::Launched launched = validate::AskLauncher(std::getenv);
  const Flag rank = flags.rank ? flags.rank : launched.rank;
  const Flag ranks = flags.ranks ? flags.ranks : launched.ranks;
  if (!rank || !ranks) {
    return absl::InvalidArgumentError(
        "give --rank and --ranks, or start this with mpirun, torchrun or srun");
  }
  METAROCE_RETURN_IF_ERROR(ReadNumber("--ranks", ranks, 2, validate::kMaxRanks, out.size));
  METAROCE_RETURN_IF_ERROR(ReadNumber("--rank", rank, 0, out.size - 1, out.rank));
  out.root = flags.root.value_or(launched.root.value_or(""));
  if (out.rank != 0 && out.root.empty()) {
    return absl::InvalidArgumentError("give rank 0's address with --root");
  }
  out.bind = flags.bind.value_or(out.bind);
  METAROCE_RETURN_IF_ERROR(ReadDuration(flags.timeout, out.timeout, "--timeout"));
  return ReadNumber("--port", flags.port, out.rank == 0 ? 0 : 1, UINT16_MAX, out.port);
}

absl::Status ReadSweeps(const ValidateFlags& flags, validate::Sweeps& out) {
  if (flags.tests) {
    const std::string tests = absl::StrJoin(SplitList(CanonicalName(*flags.tests)), ",");
    METAROCE_RETURN_IF_ERROR(validate::ChooseTests(tests, out));
  }
  METAROCE_RETURN_IF_ERROR(ReadSize("--minbytes", flags.min_bytes, 1, out.min_bytes));
  out.max_bytes = std::max(out.max_bytes, out.min_bytes);
  METAROCE_RETURN_IF_ERROR(
      ReadSize("--maxbytes", flags.max_bytes, flags.min_bytes ? out.min_bytes : 1, out.max_bytes));
  out.min_bytes = std::min(out.min_bytes, out.max_bytes);
  METAROCE_RETURN_IF_ERROR(ReadNumber("--stepfactor", flags.factor, 2, 1 << 20, out.factor));
  METAROCE_RETURN_IF_ERROR(ReadNumber("--iters", flags.iterations, 1, 1'000'000, out.iterations));
  out.tcp = flags.tcp;
  return ReadDuration(flags.duration, out.duration);
}

}  // namespace

absl::StatusOr<bench::PerfOptions> ReadOptions(const PerfFlags& flags) {
  bench::PerfOptions options;
  METAROCE_ASSIGN_OR_RETURN(options.parameters, ReadParameters(flags));
  METAROCE_RETURN_IF_ERROR(ReadEnds(flags, options));
  METAROCE_ASSIGN_OR_RETURN(NamedValues settings, ListSettings(flags.device));
  if (flags.mtu) settings.emplace_back("mtu", *flags.mtu);
  METAROCE_ASSIGN_OR_RETURN(options.config, ReadConfig(flags.device.config_file, settings));
  if (flags.mtu) options.parameters.mtu = options.config.transport.mtu;
  return options;
}

absl::StatusOr<RunOptions> ReadOptions(const RunFlags& flags) {
  if (flags.program.empty()) {
    return absl::InvalidArgumentError(
        "name a program after --, as in: metaroce run -- ibv_devinfo");
  }
  RunOptions options = {.report = ReadPath(flags.report, "METAROCE_REPORT")};
  ReadLogLevel();
  options.warn = Logs(LogLevel::kError);
  const std::string file = ReadPath(flags.device.config_file, "METAROCE_CONFIG");
  if (std::error_code error; std::filesystem::is_fifo(file, error)) {
    return absl::InvalidArgumentError(
        absl::StrCat(file, " is a pipe, but each device that the program opens reads it anew"));
  }
  if (!file.empty()) options.variables.emplace_back("METAROCE_CONFIG", file);
  METAROCE_ASSIGN_OR_RETURN(const NamedValues settings, ListSettings(flags.device));
  METAROCE_ASSIGN_OR_RETURN(const Config config, ReadConfig(flags.device.config_file, settings));
  for (const auto& [name, value] : settings) {
    METAROCE_RETURN_IF_ERROR(AddVariable(name, value, config, options.variables));
  }
  return options;
}

absl::StatusOr<validate::Options> ReadOptions(const ValidateFlags& flags) {
  validate::Options options;
  METAROCE_RETURN_IF_ERROR(ReadMeeting(flags, options.meeting));
  METAROCE_RETURN_IF_ERROR(ReadSweeps(flags, options.sweeps));
  METAROCE_RETURN_IF_ERROR(ReadThresholds(flags, options.thresholds));
  METAROCE_ASSIGN_OR_RETURN(const NamedValues settings, ListSettings(flags.device));
  METAROCE_ASSIGN_OR_RETURN(options.config, ReadConfig(flags.device.config_file, settings));
  if (options.config.progress != Progress::kAutomatic) {
    return absl::InvalidArgumentError(
        "a rank must answer while it waits for the others; give --set progress=automatic");
  }
  return options;
}

absl::StatusOr<bench::LimitOptions> ReadOptions(const LimitFlags& flags) {
  if (flags.test != "bw" && flags.test != "lat") return Takes("limit", "bw or lat", flags.test);
  if (flags.provider && flags.provider != "udp" &&
      (flags.provider != "dpdk" || flags.test != "bw")) {
    return Takes("--provider", "udp, or for bw dpdk", *flags.provider);
  }
  bench::LimitOptions options;
  METAROCE_RETURN_IF_ERROR(ReadDuration(flags.duration, options.duration));
  METAROCE_RETURN_IF_ERROR(ReadSize("--working-set", flags.working_set, bench::kLimitPayloadBytes,
                                    options.working_set_bytes));
  options.working_set_bytes -= options.working_set_bytes % bench::kLimitPayloadBytes;
  METAROCE_RETURN_IF_ERROR(
      ReadCpus(flags.cpus, /*client_here=*/true, /*server_here=*/true, options.cpus));
  return options;
}

absl::StatusOr<Config> ReadConfig(const DeviceFlags& flags) {
  METAROCE_ASSIGN_OR_RETURN(const NamedValues settings, ListSettings(flags));
  return ReadConfig(flags.config_file, settings);
}

absl::StatusOr<Seeds> ReadSeeds(const SimFlags& flags) {
  Seeds seeds;
  METAROCE_RETURN_IF_ERROR(ReadNumber("--seed", flags.seed, 0, UINT32_MAX, seeds.first));
  METAROCE_RETURN_IF_ERROR(ReadNumber("--seeds", flags.seeds, 1, 1000, seeds.count));
  return seeds;
}

}  // namespace metaroce::cli
