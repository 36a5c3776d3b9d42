#include "table_file.h"

#include <fstream>
#include <string>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

#include "report/report.h"

namespace lockstep::cli {

std::filesystem::path replaceable_table(const std::filesystem::path& csv, std::string_view start,
                                        std::string_view command) {
  const std::string name = internal::escape_controls(csv.string());
  std::filesystem::path file = train::report::replaceable_file(csv, ".csv");
  if (file.extension() != ".csv" && train::report::holds_run(file.parent_path()))
    internal::reject("cannot write {}: in a run's folder, its name must end in .csv", name);
  if (!exists(file) || is_empty(file)) return file;
  std::string found(start.size(), '\0');
  std::ifstream(file).read(found.data(), std::ssize(found));
  if (found != start) {
    internal::reject(
        "cannot write {}: it is not a table from lockstep {}; remove it, or give --csv another "
        "name",
        name, command);
  }
  return file;
}

}  // namespace lockstep::cli
