#ifndef METAROCE_BASE_INTRUSIVE_QUEUE_H_
#define METAROCE_BASE_INTRUSIVE_QUEUE_H_

namespace metaroce {

// Lets its owner be in one IntrusiveQueue at a time. It leaves the queue when destroyed.
template <typename T>
class QueueLink {
 public:
  explicit QueueLink(T* owner) : owner_(owner) {}
  QueueLink(const QueueLink&) = delete;
  QueueLink& operator=(const QueueLink&) = delete;
  ~QueueLink() { Leave(); }

  bool queued() const { return next_ != this; }

  void Leave() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  template <typename>
  friend class IntrusiveQueue;

  T* owner_;
  QueueLink* previous_ = this;
  QueueLink* next_ = this;
};

// First in, first out, without allocation; a member can leave from anywhere.
template <typename T>
class IntrusiveQueue {
 public:
  bool empty() const { return !ends_.queued(); }
  T& front() const { return *ends_.next_->owner_; }

  // Moves `link` to the back, from wherever it was.
  void Push(QueueLink<T>& link) {
    link.Leave();
    link.previous_ = ends_.previous_;
    link.next_ = &ends_;
    ends_.previous_->next_ = &link;
    ends_.previous_ = &link;
  }

 private:
  QueueLink<T> ends_{nullptr};
};

}  // namespace metaroce

#endif  // METAROCE_BASE_INTRUSIVE_QUEUE_H_
