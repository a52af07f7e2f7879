// Usage: write_xclbin FILE CORES
// Writes the description of a design with that many DPU cores and one other accelerator. It has no
// bitstream. Debian's xclbinutil lacks the program that could make one.
#include <fmt/core.h>
#include <xclbin.h>

#include <cstddef>
#include <cstring>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr int kFirstPointer = 3;
constexpr int kArguments = 13;

template <class T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

uint64_t BaseOf(int ip) { return 0x80000000 + 0x10000 * static_cast<uint64_t>(ip); }

std::string KernelXml(const std::string& name, int first_ip, int count) {
  std::string xml = fmt::format(
      R"(<kernel name="{}"><port name="S_AXI" mode="slave" range="0x1000" dataWidth="32"/>)"
      R"(<port name="M_AXI" mode="master" range="0xFFFFFFFF" dataWidth="128"/>)",
      name);
  for (int id = 0; id < kArguments; ++id) {
    const bool pointer = id >= kFirstPointer;
    xml += fmt::format(
        R"(<arg name="a{0}" id="{0}" port="{1}" offset="{2:#x}" size="{3:#x}" hostOffset="0x0" )"
        R"(hostSize="{3:#x}" type="{4}" addressQualifier="{5:d}"/>)",
        id, pointer ? "M_AXI" : "S_AXI", pointer ? 0x50 + 8 * (id - kFirstPointer) : 0x40 + 4 * id,
        pointer ? 8 : 4, pointer ? "int*" : "uint", pointer);
  }
  for (int i = 0; i < count; ++i) {
    xml += fmt::format(
        R"(<instance name="{}_{}"><addrRemap base="{:#x}" range="0x1000" port="S_AXI"/></instance>)",
        name, i + 1, BaseOf(first_ip + i));
  }
  return xml + "</kernel>";
}

std::string Xclbin(int cores) {
  mem_data bank = {};
  bank.m_type = MEM_DRAM;
  bank.m_used = 1;
  bank.m_size = 1 << 21;
  std::string layout = BytesOf(int64_t{cores + 1});
  std::string connections = BytesOf((cores + 1) * (kArguments - kFirstPointer));
  for (int i = 0; i <= cores; ++i) {
    ip_data ip = {};
    ip.m_type = IP_KERNEL;
    ip.m_base_address = BaseOf(i);
    const std::string name =
        i < cores ? fmt::format("DPUCZDX8G:DPUCZDX8G_{}", i + 1) : "sfm_xrt_top:sfm_xrt_top_1";
    std::memcpy(ip.m_name, name.c_str(), name.size() + 1);
    layout += BytesOf(ip);
    for (int argument = kFirstPointer; argument < kArguments; ++argument)
      connections += BytesOf(connection{argument, i, 0});
  }
  const std::vector<std::pair<axlf_section_kind, std::string>> sections = {
      {MEM_TOPOLOGY, BytesOf(int64_t{1}) + BytesOf(bank)},
      {IP_LAYOUT, layout},
      {CONNECTIVITY, connections},
      {EMBEDDED_METADATA,
       R"(<project name="mock"><platform><device name="fpga0"><core name="c" target="bitstream">)" +
           (cores > 0 ? KernelXml("DPUCZDX8G", 0, cores) : "") +
           KernelXml("sfm_xrt_top", cores, 1) + "</core></device></platform></project>"}};

  const size_t start = offsetof(axlf, m_sections) + sections.size() * sizeof(axlf_section_header);
  std::string table;
  std::string contents;
  for (const auto& [kind, bytes] : sections) {
    table += BytesOf(axlf_section_header{kind, "", start + contents.size(), bytes.size()});
    contents += bytes + std::string(8 - bytes.size() % 8, '\0');
  }
  axlf top = {};
  std::memcpy(top.m_magic, "xclbin2", sizeof(top.m_magic));
  top.m_signature_length = -1;
  top.m_header.m_length = start + contents.size();
  top.m_header.m_numSections = sections.size();
  std::memset(top.m_header.uuid, 0x40 + cores, sizeof(top.m_header.uuid));
  return BytesOf(top).substr(0, offsetof(axlf, m_sections)) + table + contents;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  return std::ofstream(argv[1], std::ios::binary) << Xclbin(std::stoi(argv[2])) ? 0 : 1;
} catch (const std::exception&) {
  return 2;
}
