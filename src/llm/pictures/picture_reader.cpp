#include "llm/pictures/picture_reader.h"

#include <numeric>
#include <utility>

namespace tw::llm {
namespace {

constexpr size_t kKeptPictureBytes = size_t{256} << 20;

template <class Work>
auto for_picture(size_t index, const Work& work) {
  return in_context(fmt::format("cannot read picture {}", index + 1), work);
}

}  // namespace

PictureReader::PictureReader(const std::shared_ptr<const CheckpointSource>& source,
                             const Options& options, int64_t most_tokens)
    : settings_(source->tower().value()),
      most_tokens_(most_tokens),
      load_tower_([=] { return source->load_tower(options); }) {
  if (most_tokens < 1) fail("image_tokens must be 1 or more, but is {}", most_tokens);
}

std::shared_ptr<const PictureReader::Seen> PictureReader::look_at(const std::string& file,
                                                                  const ViewPlan& plan) const {
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(50))) allow_interruption();
  const auto found =
      std::ranges::find_if(seen_, [&](const auto& seen) { return seen->file == file; });
  if (found != seen_.end()) {
    seen_.splice(seen_.begin(), seen_, found);
    return seen_.front();
  }
  const std::vector<std::vector<Tensor>> views = cut_views(settings_, plan, decode_picture(file));
  if (!tower_) tower_ = load_tower_();
  Seen seen{file, std::exchange(next_token_, next_token_ + plan.tokens())};
  for (const std::vector<Tensor>& inputs : views) {
    allow_interruption();
    tower_->run(map(inputs, TensorView::of), {&seen.features.emplace_back(), 1});
  }
  seen_.push_front(std::make_shared<const Seen>(std::move(seen)));
  size_t bytes = 0;
  seen_.remove_if([&](const std::shared_ptr<const Seen>& each) {
    const size_t own = each->file.size() + each->features.size() * each->features[0].byte_size();
    return std::exchange(bytes, bytes + own) > kKeptPictureBytes;
  });
  return seen_.front();
}

Prompt PictureReader::read(std::vector<Passage> passages, const std::vector<std::string>& files,
                           const Tokenizer& tokenizer, const Scheduler& scheduler) const {
  const DefaultFloatMode mode;
  const std::string_view placeholder = placeholder_of(settings_);
  std::vector<ViewPlan> plans;
  int64_t cells = 0;
  for (Passage& passage : passages) {
    std::string& text = passage.text;
    for (size_t at = text.find(placeholder);
         passage.has_controls && at != std::string::npos && plans.size() < files.size();) {
      plans.push_back(for_picture(plans.size(), [&] {
        return plan_views(settings_, size_of_picture(files[plans.size()]), most_tokens_);
      }));
      cells += plans.back().tokens();
      scheduler.check_length(cells);
      const std::string markup = markup_of(settings_, plans.back());
      at = text.replace(at, placeholder.size(), markup).find(placeholder, at + markup.size());
    }
  }
  Prompt prompt{tokenizer.encode_chat(passages)};
  Tokens& tokens = prompt.tokens;
  const Token mark = tokenizer.find(placeholder).value_or(-1);
  if (plans.size() != files.size() || std::ranges::count(tokens, mark) != cells)
    fail("the chat template must write the token '{}' once for each picture", placeholder);
  scheduler.check_text(tokens);
  auto next = tokens.begin();
  for (size_t index = 0; index < files.size(); ++index) {
    const auto [rows, columns] = plans[index].cells;
    const auto seen = for_picture(index, [&] { return look_at(files[index], plans[index]); });
    Token token = seen->first_token;
    for (const Tensor& features : seen->features) {
      next = std::find(next, tokens.end(), mark);
      prompt.pictures.push_back({next - tokens.begin(), rows, columns, features});
      std::iota(next, next + rows * columns, std::exchange(token, token + rows * columns));
    }
  }
  return prompt;
}

}  // namespace tw::llm
