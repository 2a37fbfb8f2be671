// Sharing work between threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace naively {

// Calls run(task, worker) once for each task, on at most `threads` threads, the caller's among
// them. No two calls with one worker number overlap. An exception reaches the caller.
template <class Run>
void parallel(size_t tasks, size_t threads, Run run) {
  std::atomic<size_t> next{0};
  const auto work = [&](size_t worker) {
    for (size_t task = next++; task < tasks; task = next++) run(task, worker);
  };
  std::vector<std::future<void>> others;
  for (size_t worker = 1; worker < std::min(tasks, threads); ++worker) {
    others.push_back(std::async(std::launch::async, work, worker));
  }
  work(0);
  for (auto& other : others) other.get();
}

// Splits the items into chunks that cost about `budget`: chunk i is from cuts[i] up to cuts[i + 1].
// A small input is one chunk, and so starts no thread.
template <class Cost>
std::vector<size_t> cut(size_t items, size_t budget, Cost cost) {
  std::vector<size_t> cuts{0};
  for (size_t item = 0, spent = 0; item < items; ++item) {
    spent += cost(item);
    if (spent >= budget || item + 1 == items) {
      cuts.push_back(item + 1);
      spent = 0;
    }
  }
  return cuts;
}

}  // namespace naively
