// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/line_reader.h"

#include "path/evidence.h"
#include "util/relocatable.h"
#include "util/shared_library.h"
#include "util/unique_fd.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <vector>

namespace rocm_dmabuf::path {

namespace {

constexpr size_t max_line_length = 4096;
constexpr unsigned chunk_size = 64 * 1024;

using visitor = std::function<bool(std::string_view)>;

/// Fills the chunk. Returns how many bytes it got, or an errno negated.
using source = std::function<ssize_t(char *chunk)>;

/// Loaded only for a file that needs it, since a preloaded plugin must bring
/// no library along.
struct zlib {
    decltype(&::gzdopen) open = nullptr;
    decltype(&::gzread) read = nullptr;
    decltype(&::gzerror) error = nullptr;
    decltype(&::gzclose) close = nullptr;

    zlib()
    {
        const shared_library library = shared_library::open(
            {"libz.so.1", relocatable(ZLIB_RUNDIR "/libz.so.1")});
        library.require("gzdopen", open);
        library.require("gzread", read);
        library.require("gzerror", error);
        library.require("gzclose", close);
    }
};

std::string_view trim(std::string_view line)
{
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    if (line.substr(0, byte_order_mark.size()) == byte_order_mark) {
        line.remove_prefix(byte_order_mark.size());
    }
    const size_t first = line.find_first_not_of(" \t");
    if (first == std::string_view::npos) {
        return {};
    }
    return line.substr(first, line.find_last_not_of(" \t") - first + 1);
}

/// Cuts chunks into lines. Both methods return whether the visitor wants more.
class line_splitter {
public:
    explicit line_splitter(const visitor &visit) : visit_(visit) {}

    bool feed(const char *next, const char *end)
    {
        for (;;) {
            const char *stop = std::find_if(
                next, end, [](char c) { return c == '\n' || c == '\r'; });
            const size_t room = max_line_length + 1 - line_.size();
            line_.append(next, std::min<size_t>(stop - next, room));
            if (stop == end) {
                return true;
            }
            if (!end_line()) {
                return false;
            }
            next = stop + 1;
        }
    }

    bool end_line()
    {
        const std::string_view text = trim(line_);
        const bool more =
            text.empty() || line_.size() > max_line_length || visit_(text);
        line_.clear();
        return more;
    }

private:
    const visitor &visit_;
    std::string line_;
};

int error_of(const zlib &z, gzFile stream)
{
    const int system_error = errno;
    int code = Z_OK;
    z.error(stream, &code);
    switch (code) {
    case Z_OK:
        return 0;
    case Z_ERRNO:
        return system_error;
    case Z_MEM_ERROR:
        return ENOMEM;
    default:
        return EBADMSG;
    }
}

int read_stream(const source &fill, size_t byte_limit, const visitor &visit)
{
    std::vector<char> chunk(chunk_size);
    line_splitter lines(visit);
    for (size_t total = 0; total <= byte_limit;) {
        const ssize_t count = fill(chunk.data());
        if (count < 0) {
            return static_cast<int>(-count);
        }
        if (count == 0) {
            lines.end_line();
            return 0;
        }
        if (!lines.feed(chunk.data(), chunk.data() + count)) {
            return 0;
        }
        total += count;
    }
    return EFBIG;
}

bool is_gzip(int fd)
{
    std::string magic(2, '\0');
    return ::pread(fd, magic.data(), magic.size(), 0) > 0 &&
           magic == "\x1f\x8b";
}

int read_gzip(unique_fd fd, size_t byte_limit, const visitor &visit)
{
    std::optional<zlib> z;
    try {
        z.emplace();
    } catch (const error &) {
        return ELIBACC;
    }
    const std::unique_ptr<gzFile_s, decltype(zlib::close)> stream(
        z->open(fd.get(), "rb"), z->close);
    if (stream == nullptr) {
        return ENOMEM;
    }
    fd.release();
    const auto inflate = [&](char *chunk) {
        const int count = z->read(stream.get(), chunk, chunk_size);
        // After every read: zlib 1.3.2 forgets a truncation at the next one.
        const int failure = error_of(*z, stream.get());
        return failure != 0 ? -failure : count;
    };
    return read_stream(inflate, byte_limit, visit);
}

} // namespace

std::string read_result::problem() const
{
    switch (error) {
    case EINVAL:
        return "not a regular file";
    case EBADMSG:
        return "damaged or truncated gzip data";
    case ELIBACC:
        return "gzip data, and libz.so.1 is not installed";
    default:
        return describe_errno(error);
    }
}

read_result read_lines(const std::string &file, size_t byte_limit,
                       const visitor &visit)
{
    unique_fd fd(
        ::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    struct stat status = {};
    if (!fd.valid() || ::fstat(fd.get(), &status) != 0) {
        return {errno};
    }
    if (!S_ISREG(status.st_mode)) {
        return {EINVAL};
    }
    // Also bounds gzip data that is long but inflates to nothing.
    if (static_cast<size_t>(status.st_size) > byte_limit) {
        return {EFBIG};
    }

    if (is_gzip(fd.get())) {
        return {read_gzip(std::move(fd), byte_limit, visit)};
    }
    const auto read_plain = [&](char *chunk) {
        const ssize_t count = ::read(fd.get(), chunk, chunk_size);
        return count < 0 ? -errno : count;
    };
    return {read_stream(read_plain, byte_limit, visit)};
}

std::string first_line(const std::string &file)
{
    // sysfs gives every file the size of a page.
    constexpr size_t limit = 64 << 10;
    std::string found;
    read_lines(file, limit, [&](std::string_view line) {
        found = line;
        return false;
    });
    return found;
}

} // namespace rocm_dmabuf::path
