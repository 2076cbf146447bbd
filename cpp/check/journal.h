// A plain list of what each core issued and touched, with no judgement. tools/mutation_study.py gives it to an oracle.
#pragma once

#include <string_view>
#include <vector>

#include "check/access.h"

namespace tilepipe {

struct JournalEntry {
  // As tools/sync_oracle.py names instructions, or the mode of an access.
  std::string_view kind;
  // Its site may be gone by the time that the journal is read.
  Event event;
  int line;
  // For an access, the memory.
  int id = 0;
  std::string_view detail;
  Span span;
  bool in_order = false;
};

// Null unless someone wants the entries of this thread's checked launches.
inline thread_local std::vector<JournalEntry>* journal = nullptr;

inline void write_journal(std::string_view kind, const Event& event, int id = 0, std::string_view detail = {}) {
  if (journal != nullptr) journal->push_back({kind, event, event.location()->line, id, detail});
}

}  // namespace tilepipe
