// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/device_variable.h"

#include <elf.h>

#include <array>

namespace rocm_dmabuf::test {
namespace {

constexpr const char *variable_name = "array";

// The GPU, with any XNACK and SRAM ECC mode, as LLVM's AMDGPU guide numbers it.
uint32_t flags_for(hsa_agent_t agent)
{
    constexpr uint32_t any_mode = 0x500;
    const std::map<std::string, uint32_t> machines{
        {"gfx908", 0x30}, {"gfx90a", 0x3f}, {"gfx942", 0x4c}, {"gfx950", 0x4f}};
    std::array<char, 64> name{};
    require(hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name.data()),
            "name");
    const auto found = machines.find(name.data());
    if (found == machines.end()) {
        skip_job(std::string("has no code object for ") + name.data());
    }
    return found->second | any_mode;
}

/// A code object of version 4 with one variable and no code, so that the tests
/// need no compiler for GPUs.
struct code_object {
    enum section { none, strings, symbols, zeros, section_count };

    code_object(size_t size, uint32_t flags)
    {
        constexpr uint8_t hsa_abi = 64;
        constexpr uint8_t version_4 = 2;
        constexpr uint16_t amdgpu = 224;
        constexpr size_t address = 4096;
        header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                   EV_CURRENT, hsa_abi, version_4},
                  ET_DYN,
                  amdgpu,
                  EV_CURRENT,
                  0,
                  offsetof(code_object, segment),
                  offsetof(code_object, sections),
                  flags,
                  sizeof(header),
                  sizeof(segment),
                  1,
                  sizeof(Elf64_Shdr),
                  section_count,
                  strings};
        segment = {PT_LOAD,
                   PF_R | PF_W,
                   0,
                   0,
                   0,
                   offsetof(code_object, sections),
                   address + size,
                   address};
        std::string(variable_name).copy(&names[1], names.size() - 2);
        table[1] = {1,
                    ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                    STV_PROTECTED,
                    zeros,
                    address,
                    size};
        sections[strings] = {
            0, SHT_STRTAB, 0, 0, offsetof(code_object, names), sizeof(names),
            0, 0,          1, 0};
        sections[symbols] = {0,
                             SHT_SYMTAB,
                             0,
                             0,
                             offsetof(code_object, table),
                             sizeof(table),
                             strings,
                             1,
                             8,
                             sizeof(Elf64_Sym)};
        sections[zeros] = {0,
                           SHT_NOBITS,
                           SHF_ALLOC | SHF_WRITE,
                           address,
                           offsetof(code_object, sections),
                           size,
                           0,
                           0,
                           8,
                           0};
    }

    Elf64_Ehdr header{};
    Elf64_Phdr segment{};
    std::array<char, 16> names{};
    std::array<Elf64_Sym, 2> table{};
    std::array<Elf64_Shdr, section_count> sections{};
};

} // namespace

device_variable::device_variable(size_t size, int gpu) : memory(size, gpu)
{
    const hsa_agent_t agent = gpu_agent(gpu);
    const code_object object(size, flags_for(agent));
    image_.assign(reinterpret_cast<const char *>(&object), sizeof(object));
    require(hsa_code_object_reader_create_from_memory(image_.data(),
                                                      image_.size(), &reader_),
            "read a code object");
    require(hsa_executable_create_alt(HSA_PROFILE_BASE,
                                      HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                                      nullptr, &program_),
            "create a program");
    require(hsa_executable_load_agent_code_object(program_, agent, reader_,
                                                  nullptr, nullptr),
            "load a code object");
    require(hsa_executable_freeze(program_, nullptr), "freeze a program");
    hsa_executable_symbol_t symbol{};
    require(hsa_executable_get_symbol_by_name(program_, variable_name, &agent,
                                              &symbol),
            "find the variable");
    require(hsa_executable_symbol_get_info(
                symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, &base_),
            "find the variable's address");
}

device_variable::~device_variable()
{
    EXPECT_EQ(hsa_executable_destroy(program_), HSA_STATUS_SUCCESS);
    hsa_code_object_reader_destroy(reader_);
}

} // namespace rocm_dmabuf::test
