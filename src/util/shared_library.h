// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/error.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace rocm_dmabuf {

struct loaded_file {
    /// Null if this stands for no file.
    const ElfW(Phdr) *headers = nullptr;
    size_t header_count = 0;
    /// What the loader has added to the file's own addresses.
    uintptr_t base = 0;
    /// Empty for the program itself.
    const char *path = "";
    /// How many of the files now loaded came before it.
    size_t position = 0;

    explicit operator bool() const { return headers != nullptr; }
    bool operator==(const loaded_file &other) const
    {
        return headers == other.headers;
    }
    bool operator!=(const loaded_file &other) const
    {
        return !(*this == other);
    }
};

/// Not through dladdr, which also reads the file's whole table of symbols.
inline loaded_file file_holding(const void *address)
{
    using search = std::pair<uintptr_t, loaded_file>;
    search found{reinterpret_cast<uintptr_t>(address), {}};
    dl_iterate_phdr(
        [](dl_phdr_info *file, size_t, void *argument) {
            auto &[wanted, holder] = *static_cast<search *>(argument);
            for (size_t i = 0; i < file->dlpi_phnum; ++i) {
                const auto &segment = file->dlpi_phdr[i];
                const uintptr_t start = file->dlpi_addr + segment.p_vaddr;
                if (segment.p_type == PT_LOAD &&
                    wanted - start < segment.p_memsz) {
                    holder.headers = file->dlpi_phdr;
                    holder.header_count = file->dlpi_phnum;
                    holder.base = file->dlpi_addr;
                    holder.path = file->dlpi_name;
                    return 1;
                }
            }
            ++holder.position;
            return 0;
        },
        &found);
    return found.second;
}

inline std::string path_holding(const void *address)
{
    return file_holding(address).path;
}

/// The size of the exported variable at an address; 0 if there is none.
inline size_t size_of_symbol(const void *address)
{
    Dl_info info{};
    void *symbol = nullptr;
    return dladdr1(address, &info, &symbol, RTLD_DL_SYMENT) != 0 &&
                   symbol != nullptr
               ? static_cast<const ElfW(Sym) *>(symbol)->st_size
               : 0;
}

/// The paths of the loaded files whose names start with `stem`, oldest first.
inline std::vector<std::string> loaded_files(const std::string &stem)
{
    using search = std::pair<std::string, std::vector<std::string>>;
    search found{stem, {}};
    dl_iterate_phdr(
        [](dl_phdr_info *file, size_t, void *argument) {
            auto &[start, paths] = *static_cast<search *>(argument);
            const std::string path = file->dlpi_name;
            if (path.compare(path.rfind('/') + 1, start.size(), start) == 0) {
                paths.push_back(path);
            }
            return 0;
        },
        &found);
    return found.second;
}

/// Finds symbols in a library and in those that it depends on.
class shared_library {
public:
    /// Loads the first that will load, for good. Throws the loader's reason.
    static shared_library open(const std::vector<std::string> &candidates,
                               int flags = RTLD_NOW)
    {
        std::string problem;
        for (const std::string &file : candidates) {
            if (void *handle = dlopen(file.c_str(), flags | RTLD_NODELETE)) {
                return {{handle, dlclose}, file};
            }
            // A file that is there but will not load says the most.
            const char *reason = dlerror();
            if (problem.empty() || access(file.c_str(), F_OK) == 0) {
                problem = reason;
            }
        }
        throw error(error_kind::no_device, problem);
    }

    /// Loads nothing.
    static std::optional<shared_library> loaded(const std::string &file)
    {
        if (void *handle = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
            return shared_library({handle, dlclose}, file);
        }
        dlerror();
        return std::nullopt;
    }

    static std::optional<shared_library> holding(const void *address)
    {
        const loaded_file file = file_holding(address);
        return file ? loaded(file.path) : std::nullopt;
    }

    /// Finds what ordinary linking would.
    static shared_library global() { return scope(RTLD_DEFAULT); }
    /// Finds what it would without the calling file and those before it.
    static shared_library next() { return scope(RTLD_NEXT); }

    /// Null if there is no such symbol. It is the symbol's default version,
    /// since asking for one would miss an unversioned interposer.
    void *find(const char *symbol) const
    {
        void *address = dlsym(handle_.get(), symbol);
        // The application's next dlerror must not report our search.
        dlerror();
        return address;
    }

    template <typename Target>
    bool bind(const char *symbol, Target *&slot) const
    {
        slot = reinterpret_cast<Target *>(find(symbol));
        return slot != nullptr;
    }

    template <typename Target>
    void require(const char *symbol, Target *&slot) const
    {
        if (!bind(symbol, slot)) {
            throw error(error_kind::unsupported, name_ + " lacks " + symbol);
        }
    }

private:
    shared_library(std::shared_ptr<void> handle, std::string name)
        : handle_(std::move(handle)), name_(std::move(name))
    {
    }

    static shared_library scope(void *handle)
    {
        return {{handle, [](void *) {}}, "the process"};
    }

    std::shared_ptr<void> handle_;
    std::string name_;
};

} // namespace rocm_dmabuf
