// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/spy.h"

#include <utility>

namespace rocm_dmabuf::uct::abi {
namespace {

struct watcher {
    const std::function<ucs_status_t(const call &)> &answer;
    std::optional<call> last;
};

thread_local watcher *current;

template <size_t Slot>
ucs_status_t spy(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,
                 uintptr_t e, uintptr_t f, uintptr_t g, uintptr_t h)
{
    return current->answer(
        current->last.emplace(call{Slot, {a, b, c, d, e, f, g, h}}));
}

template <size_t... Slot>
std::array<any_op, spy_count> make_spies(std::index_sequence<Slot...> /*all*/)
{
    return {cast_op<any_op>(spy<Slot>)...};
}

} // namespace

std::array<any_op, spy_count> &spies()
{
    static std::array table = make_spies(std::make_index_sequence<spy_count>());
    return table;
}

std::optional<call>
watch(const std::function<void()> &provoke,
      const std::function<ucs_status_t(const call &)> &answer)
{
    watcher watched{answer, std::nullopt};
    current = &watched;
    provoke();
    current = nullptr;
    return watched.last;
}

} // namespace rocm_dmabuf::uct::abi
