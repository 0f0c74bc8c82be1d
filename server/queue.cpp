#include "queue.h"

#include "http.h"

namespace tw::server {

Queue::Places Queue::take(int64_t count) {
  const std::scoped_lock lock(mutex_);
  if (is_closed_) throw HttpError(503, "the server is shutting down");
  if (taken_ + count > most_)
    throw HttpError(503, fmt::format("the queue of {} replies is full. Try again later", most_));
  taken_ += count;
  return {nullptr, [this, count](void*) {
            const std::scoped_lock again(mutex_);
            taken_ -= count;
            emptied_.notify_all();
          }};
}

bool Queue::is_closed() const {
  const std::scoped_lock lock(mutex_);
  return is_closed_;
}

void Queue::close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  emptied_.wait(lock, [&] { return taken_ == 0; });
}

}  // namespace tw::server
