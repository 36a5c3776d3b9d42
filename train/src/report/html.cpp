#include "report/html.h"

namespace lockstep::train::report {
namespace {

constexpr std::string_view stylesheet = R"(
*{box-sizing:border-box}
html{-webkit-text-size-adjust:100%;print-color-adjust:exact}
body{max-width:1080px;margin:0 auto;padding:24px 16px 48px;background:#fff;color:#1b1f24;
  font:15px/1.5 system-ui,Helvetica,Arial,sans-serif;overflow-wrap:anywhere}
h1{margin:0;font-size:26px;line-height:1.25;overflow:hidden}
h2{margin:0 0 4px;font-size:20px}
h3{margin:16px 0 2px;font-size:16px}
section{margin-top:28px;padding-top:18px;border-top:1px solid #d5d9de}
p,ul{max-width:80ch;margin:4px 0 10px}
bdi{display:inline-block;max-width:100%;overflow:hidden;vertical-align:bottom}
code,pre{font:13px/1.5 ui-monospace,Menlo,Consolas,monospace}
p code{white-space:nowrap}
pre{margin:4px 0 10px;padding:10px 12px;border-radius:6px;background:#f3f5f7;white-space:pre-wrap;
  overflow:hidden}
summary{color:#005a8e;cursor:pointer}
details{margin:6px 0}
.note,small{color:#545c66;font-size:13px}
.warning{max-width:none;margin:10px 0;padding:6px 10px;border-left:4px solid #e69f00;
  background:#fdf4e0;font-size:14px}
.badge{display:inline-block;min-width:22px;border-radius:4px;font-weight:600;text-align:center}
.figures{display:grid;grid-template-columns:repeat(auto-fill,minmax(160px,1fr));gap:10px;
  margin-top:16px}
.figures div{padding:10px 12px;border-radius:6px;background:#f3f5f7;font-size:14px}
.figures b{display:block;font-size:24px;line-height:1.3}
.columns{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,420px),1fr));
  gap:0 40px}
.columns>*{min-width:0}
.beside{display:flex;flex-wrap:wrap;gap:0 40px}
.beside>*{min-width:0}
.beside>:last-child{flex:1 1 280px}
.mistakes thead th,.mistakes td:last-child{white-space:nowrap}
figure{display:flex;flex-direction:column;margin:0 0 8px}
figcaption{flex:1}
.legend{display:flex;flex-wrap:wrap;gap:0 16px;font-size:13px}
.legend>span{display:flex;align-items:center;gap:6px}
.legend svg{flex:none}
.chart{width:calc(100% - 70px);margin:12px 18px 44px 52px;overflow:visible;font-size:12px;
  fill:#545c66}
.chart svg{overflow:visible}
.band{opacity:.2;vector-effect:non-scaling-stroke}
.lanes{display:block;width:100%}
.key{margin-top:12px}
.key p{margin:4px 0}
.scroll{margin-bottom:10px;overflow-x:auto}
table{border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}
th,td{padding:4px 14px 4px 0;border-bottom:1px solid #e4e7eb;text-align:left;vertical-align:top}
tbody th{font-weight:400}
.numbers td,.numbers thead th+th{text-align:right;white-space:nowrap}
.results th,.samples th,.buckets th,.buckets td:nth-child(2){white-space:nowrap}
.results tbody th,.settings tbody th{position:sticky;left:0;background:#fff}
.settings th{min-width:150px}
.settings thead th+th,.settings td{min-width:84px}
.groups th,.runs th,.runs td:nth-child(3){white-space:nowrap}
.groups td:nth-child(2),.groups thead th:nth-child(2){text-align:left;white-space:normal}
.groups td>span{display:inline-block;width:max-content;max-width:320px;margin-right:8px}
.groups tr>:last-child{padding-right:0;text-align:center}
.strip{display:block;margin:2px auto 0;background:#f3f5f7;stroke:#111;stroke-width:4;
  stroke-linecap:round}
.strip .interval{stroke:#5ec0ff;stroke-width:10;stroke-linecap:butt}
.buckets{width:100%}
.buckets td:nth-child(2){width:20%}
.buckets td:last-child{width:75%;padding-right:0}
.buckets td{font-size:13px}
.buckets bdi{display:inline}
.buckets details{margin:0}
.bar{min-width:2px;height:8px;background:#fda400}
.map{display:grid;grid-template-columns:repeat(auto-fill,minmax(var(--cell),1fr));gap:2px;
  margin-bottom:10px;font-size:12px;line-height:22px;text-align:center}
.map .twice{outline:2px solid #111;font-weight:700;text-decoration:underline}
.matrix{width:auto;font-size:13px}
.matrix th,.matrix td{padding:0;border:1px solid #fff;font-weight:400;vertical-align:middle;
  white-space:nowrap}
.matrix td{min-width:44px;height:30px;text-align:center}
.matrix bdi{display:block;text-overflow:ellipsis}
.matrix thead th{padding-bottom:4px;vertical-align:bottom}
.matrix thead th:first-child{padding-right:6px;color:#545c66;text-align:right}
.matrix th{text-align:center}
.matrix .turned bdi{max-height:130px;margin:auto;writing-mode:vertical-rl;rotate:180deg}
.matrix tbody bdi{max-width:190px;margin-left:auto;padding-right:6px;text-align:right}
.classes tbody th{min-width:120px}
.classes tr>:last-child{width:120px;padding-right:0;vertical-align:middle}
.classes .bar{background:#5ec0ff}
.thumbnails{display:grid;grid-template-columns:repeat(auto-fill,minmax(150px,1fr));gap:8px 16px;
  font-size:13px}
.thumbnails img,.thumbnails .absent{width:128px;height:128px;margin-bottom:4px;border-radius:4px;
  background:#f3f5f7}
.thumbnails .absent{color:#545c66;line-height:128px;text-align:center}
.thumbnails small{display:block;font-size:12px}
@media(max-width:600px){
  h1{font-size:21px}
  th,td{padding-right:10px;font-size:13px}
  .results small{display:inline-block;width:min-content;white-space:normal;overflow-wrap:normal}
  .matrix th,.matrix td{font-size:11px}
  .matrix td{min-width:26px;height:26px}
  .matrix tbody bdi{max-width:74px}
}
)";

}  // namespace

std::string page(std::string_view title, std::string_view body) {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none';style-src 'unsafe-inline';
  img-src data:">
<title>{0} · Lockstep</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
{2}</body>
</html>
)",
                     title, stylesheet, body);
}

std::string section(std::string_view title, std::string_view caption, std::string_view content) {
  return fmt::format("<section>\n<h2>{}</h2>\n{}{}</section>\n", title, paragraph(caption),
                     content);
}

std::string paragraph(std::string_view content) {
  return content.empty() ? "" : fmt::format("<p>{}</p>\n", content);
}

std::string note(std::string_view content) {
  return content.empty() ? "" : fmt::format("<p class=\"note\">{}</p>\n", content);
}

std::string warning(std::string_view content) {
  return content.empty() ? "" : fmt::format("<p class=\"warning\">{}</p>\n", content);
}

std::string collapsed(std::string_view summary, std::string_view content) {
  return fmt::format("<details><summary>{}</summary>{}</details>\n", summary, content);
}

std::string table(std::string_view css_class, const Cells& headings,
                  const std::vector<Cells>& rows) {
  std::string html = fmt::format(R"(<div class="scroll"><table class="{}"><thead><tr>)", css_class);
  for (const std::string& heading : headings) html += "<th>" + heading + "</th>";
  html += "</tr></thead><tbody>\n";
  for (const Cells& row : rows) {
    html += "<tr><th>" + row.front() + "</th>";
    for (size_t i = 1; i < row.size(); ++i) html += "<td>" + row[i] + "</td>";
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

std::string table(std::string_view css_class, const Cells& headings, std::vector<Cells> rows,
                  size_t most, std::string_view noun) {
  const size_t all = rows.size();
  if (all > most) rows.resize(most);
  return table(css_class, headings, rows) + note_on_first(most, all, noun);
}

std::string isolated(const Text& name, size_t most_letters) {
  return fmt::format("<bdi>{}</bdi>", name.shortened(most_letters));
}

std::string badge(std::string_view content, Colour colour) {
  return fmt::format(R"(<span class="badge" style="background:{};color:{}">{}</span>)", colour.fill,
                     colour.ink, content);
}

std::string note_on_first(size_t shown, size_t all, std::string_view noun) {
  if (shown >= all) return "";
  return note(fmt::format("The first {} of {} are shown.", shown,
                          counted(static_cast<int64_t>(all), noun, Digits::grouped)));
}

}  // namespace lockstep::train::report
