// Source locations and findings. A finding is data; the Python side renders it.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "ir/codes.h"

namespace tilepipe {

struct Location;
using LocationRef = std::shared_ptr<const Location>;

struct Location {
  std::string file;
  int line = 0;
  // Offsets into the line's UTF-8 bytes.
  int column = 0;
  int end_column = 0;
  // The call that this line was inlined into.
  LocationRef caller;
};

// "line 52", or "line 52 of helpers.py" for a line outside the kernel's own file.
std::string line_text(const LocationRef& location);
// Equal for one place, reached through the same calls, in every variant of a kernel.
std::string key_of(const LocationRef& location);

enum class Severity : uint8_t { Error, Warning, Note };
std::string_view name_of(Severity severity);

struct Place {
  LocationRef location;
  // One word, such as "read" or "waits".
  std::string role;
  // The pipe, core and loop variables.
  std::string detail;
};

// Lines of code to add to the user's source. They go after one statement, before one, or anywhere between the two.
struct Edit {
  LocationRef after, before;
  std::vector<std::string> lines;
  // Whether `after` is the first line of a loop or a branch, so that they go after the whole of it.
  bool follows_block = false;
};

struct Finding {
  Code code{};
  Severity severity = Severity::Error;
  std::string message;
  // In a finding with edits, "{}" stands for the instructions to make them. See help_text().
  std::string help;
  std::vector<Place> places;
  std::vector<std::string> notes;
  int64_t count = 1;
  // Together they mend the fault.
  std::vector<Edit> edits;
  // Whether it is a race on bytes that an access reached only by overrunning its tile or tensor.
  bool follows_from_overrun = false;
  // Whether it is a race between two cores of one kind, whose parts may overlap because they are too large.
  bool is_between_like_cores = false;
  bool is_between_blocks = false, is_between_threads = false;
};

// The help as the user reads it. Each edit names its file if the finding involves more than one.
std::string help_text(const Finding& finding);

// The kernel is invalid. A fault of ours is a std::logic_error instead.
struct UserError : std::exception {
  explicit UserError(Finding finding) : finding(std::move(finding)) {}
  const char* what() const noexcept override { return finding.message.c_str(); }
  Finding finding;
};

// Throws UserError.
[[noreturn]] void refuse(const LocationRef& location, Code code, std::string message, std::string help = {});

}  // namespace tilepipe
