#ifndef METAROCE_TESTS_LIB_ADAPTERS_VERBS_REPORT_FILE_H_
#define METAROCE_TESTS_LIB_ADAPTERS_VERBS_REPORT_FILE_H_

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {

// The METAROCE_REPORT of the contexts that are opened while it lives.
class ReportFile {
 public:
  ReportFile() { std::remove(path_.c_str()); }
  ReportFile(const ReportFile&) = delete;
  ReportFile& operator=(const ReportFile&) = delete;
  ~ReportFile() { std::remove(path_.c_str()); }

  std::vector<std::string> Lines() const {
    std::vector<std::string> lines;
    std::ifstream file(path_);
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
  }

  // Closes `host`, and returns each value that its report gives for `key`.
  std::vector<uint64_t> Close(Host& host, const std::string& key) const {
    host.Close();
    const std::vector<std::string> lines = Lines();
    const std::string& line = lines.at(lines.size() - 1);
    const std::string name = '"' + key + "\":";
    std::vector<uint64_t> values;
    for (size_t at = line.find(name); at != std::string::npos; at = line.find(name, at + 1)) {
      values.push_back(std::stoull(line.substr(at + name.size())));
    }
    return values;
  }

 private:
  const std::string path_ = ::testing::TempDir() + "verbs-report-" + std::to_string(getpid());
  const Variable variable_ = Variable("METAROCE_REPORT", path_);
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_LIB_ADAPTERS_VERBS_REPORT_FILE_H_
