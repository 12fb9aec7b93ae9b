// The only file that includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "lib/command/console.h"
#include "lib/command/subcommand.h"

namespace metaroce::cli {
namespace {

// With the 30 columns that CLI11 gives to the flags' names, the help is 100 wide.
constexpr size_t kHelpColumns = 70;

std::string Wrapped(const std::string& text) {
  std::string lines;
  size_t column = 0;
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (column + word.size() > kHelpColumns) column = 0;
    if (!lines.empty()) lines += column == 0 ? '\n' : ' ';
    absl::StrAppend(&lines, word);
    column += word.size() + 1;
  }
  return lines;
}

void AddFlags(const Subcommand& command, CLI::App& app) {
  app.footer(command.footer);
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      const std::string help = Wrapped(flag.help);
      CLI::Option* option =
          flag.type == nullptr
              ? app.add_flag(flag.names, help)
              : app.add_option(flag.names, CLI::callback_t(), help)->type_name(flag.type);
      option->group(group.heading)
          ->multi_option_policy(flag.repeats ? CLI::MultiOptionPolicy::TakeAll
                                             : CLI::MultiOptionPolicy::TakeLast)
          ->allow_extra_args(flag.repeats && flag.names[0] != '-');
    }
  }
}

// Says what the command would have taken in place of `word`.
absl::Status Unexpected(const Subcommand& command, const CLI::App& app, const std::string& word) {
  if (command.program != nullptr && !word.starts_with('-')) {
    return absl::InvalidArgumentError(
        absl::StrCat("put -- before the program, as in: metaroce ", command.name, " -- ", word));
  }
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) {
    names.push_back(option->get_snames().empty() ? option->get_name()
                                                 : "-" + option->get_snames().front());
  }
  return absl::InvalidArgumentError(
      absl::StrCat(word.starts_with('-') ? "unknown flag \"" : "extra argument \"", word, "\"; ",
                   app.get_name(), " takes ", absl::StrJoin(names, " ")));
}

absl::Status ReadFlags(const Subcommand& command, const CLI::App& app) {
  if (!app.remaining().empty()) return Unexpected(command, app, app.remaining().front());
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      const std::string names = flag.names;
      const std::string name = names.substr(names.rfind(',') + 1);
      const CLI::Option& option = *app.get_option(name);
      if (option.count() == 0 || (flag.type == nullptr && !option.as<bool>())) continue;
      const std::vector<std::string>& values = option.results();
      for (size_t i = flag.repeats ? 0 : values.size() - 1; i < values.size(); ++i) {
        METAROCE_RETURN_IF_ERROR(flag.read(name, values[i]));
      }
    }
  }
  return command.check();
}

int Execute(const Subcommand& command, const CLI::App& app) {
  const absl::Status status = ReadFlags(command, app);
  return status.ok() ? command.run() : Refuse(status);
}

// Calls `then` unless the command line is malformed, or asks for the help or the version.
int Parse(CLI::App& app, int argc, char** argv, const std::function<int()>& then) try {
  app.parse(argc, argv);
  return then();
} catch (const CLI::Success& help_or_version) {
  return app.exit(help_or_version);
} catch (const CLI::ParseError& error) {
  return Refuse(absl::InvalidArgumentError(absl::StrCat(error.what(), "; see --help")));
} catch (const std::exception& error) {
  return Finish(absl::InternalError(error.what()));
}

}  // namespace

int Main(int argc, char** argv, const Subcommand& command) {
  CLI::App app(command.summary, std::filesystem::path(argv[0]).filename());
  // Unknown words are kept, for an error that lists the known ones.
  app.allow_extras();
  AddFlags(command, app);
  return Parse(app, argc, argv, [&] { return Execute(command, app); });
}

int Main(int argc, char** argv, const std::vector<Subcommand>& commands, const char* version) {
  CLI::App app("MetaRoCE 1.0 in user space: reliable RDMA, sprayed over several planes.",
               "metaroce");
  app.set_version_flag("-V,--version", absl::StrCat("metaroce ", version));
  app.allow_extras()->require_subcommand(0, 1);
  std::string names;
  for (const Subcommand& command : commands) {
    AddFlags(command, *app.add_subcommand(command.name, command.summary));
    absl::StrAppend(&names, names.empty() ? "" : ", ", command.name);
    if (command.program == nullptr || argc < 2 || std::string(argv[1]) != command.name) continue;
    // The parser must not see the program's own flags.
    char** const dashes = std::find(argv, argv + argc, std::string("--"));
    if (dashes != argv + argc) command.program->assign(dashes + 1, argv + argc);
    argc = static_cast<int>(dashes - argv);
  }
  app.footer("Start with `metaroce demo`. `metaroce COMMAND --help` describes a command.");
  return Parse(app, argc, argv, [&] {
    if (const std::vector<std::string> words = app.remaining(); !words.empty()) {
      return Refuse(absl::InvalidArgumentError(
          absl::StrCat("unknown ", words[0].starts_with('-') ? "flag" : "command", " \"", words[0],
                       "\"; start with ", names, ", --help or --version")));
    }
    for (const Subcommand& command : commands) {
      const CLI::App& subcommand = *app.get_subcommand(command.name);
      if (subcommand.parsed()) return Execute(command, subcommand);
    }
    return Refuse(absl::InvalidArgumentError(
        absl::StrCat("name a command: ", names, "; --help describes them")));
  });
}

}  // namespace metaroce::cli
