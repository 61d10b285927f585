#include "widgets/recipe/params_panel.h"

#include "core/base/text.h"
#include "core/recipe/edit_recipe.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/recipe/value_field.h"

#include <QFormLayout>
#include <QLabel>

namespace tensorgraft {
namespace {

constexpr std::string_view paramsField = "params";

void addHeading(QFormLayout &layout, const QString &text)
{
    QLabel *heading = boldLabel(text);
    heading->setContentsMargins(0, layout.rowCount() > 0 ? 10 : 0, 0, 0);
    layout.addRow(heading);
}

} // namespace

ParamsPanel::ParamsPanel(Document &document, QWidget *parent) : QScrollArea(parent), m_document(document)
{
    setAccessibleName(tr("Params"));
    setWidgetResizable(true);
    setFrameShape(NoFrame);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    connect(&document, &Document::mappingChanged, this, &ParamsPanel::showRecipe);
}

void ParamsPanel::showRecipe()
{
    if (!m_document.mapping())
        return;
    const Recipe &recipe = m_document.mapping()->request.recipe;
    std::vector<Entry> entries;
    Value::List values;
    for (const Setting &param : recipe.params) {
        const auto choices = std::ranges::find(recipe.choices, param.name, &Setting::name);
        const bool hasChoices = choices != recipe.choices.end() && choices->value.isList();
        entries.push_back({{std::string(paramsField), param.name},
                           hasChoices             ? choices->value.asList()
                           : param.value.isBool() ? Value::List{true, false}
                                                  : Value::List()});
        values.push_back(param.value);
    }
    const auto addSetting = [&](Entry entry, Value value) {
        values.push_back(value == entry.fallback ? Value() : std::move(value));
        entries.push_back(std::move(entry));
    };
    const Value::List unmatched{"copy", "drop", "error"};
    addSetting({{"description"}, {}, {}, true, tr("What the recipe is for.")}, trimmed(recipe.description));
    addSetting(
        {{"unmatched"}, {"drop", "error"}, "copy", true, tr("What becomes of tensors that no rule takes.")},
        unmatched[static_cast<std::size_t>(recipe.unmatched)]);
    addSetting({{"seed"}, {}, 0, false, tr("For tensors that are initialised at random.")}, recipe.seed);
    addSetting({{"output", "root"}, {}, {}, true, tr("The key under which the output holds the weights.")},
               recipe.output.root.value);

    if (std::exchange(m_entries, entries) != entries)
        rebuild();
    for (std::size_t i = 0; i < values.size(); ++i)
        m_fields[i]->setValue(values[i]);
    setEnabled(!m_document.fault());
}

void ParamsPanel::rebuild()
{
    auto *form = new QWidget;
    auto *layout = new QFormLayout(form);
    layout->setVerticalSpacing(4);
    layout->setRowWrapPolicy(QFormLayout::WrapLongRows);
    addHeading(*layout, tr("Params"));
    if (m_entries.front().path.front() != paramsField)
        layout->addRow(faintLabel(tr("This recipe has no params.")));
    m_fields.clear();
    for (const Entry &entry : m_entries) {
        const bool isParam = entry.path.front() == paramsField;
        if (entry.path.front() == "description")
            addHeading(*layout, tr("Settings"));
        const QString name = displayText(isParam ? entry.path.back() : joinText(entry.path, "."));
        auto *field = new ValueField(name, {}, entry.choices, entry.isText, entry.fallback);
        field->setToolTip(entry.help);
        connect(field, &ValueField::committed, this, [this, entry, field] { commit(entry, *field); });
        layout->addRow(plainLabel(name), field);
        m_fields.push_back(field);
    }
    if (QWidget *old = takeWidget())
        old->deleteLater();
    setWidget(form);
}

void ParamsPanel::commit(const Entry &entry, const ValueField &field)
{
    const QString name = displayText(entry.path.back());
    try {
        m_document.edit(tr("Set %1").arg(withoutMnemonics(name)),
                        [path = entry.path, value = field.value()](const PlanRequest &request) {
                            return value.isNull() && path.front() != paramsField
                                       ? removeField(request.recipe, path)
                                       : setField(request.recipe, path, value);
                        });
    } catch (const Error &error) {
        emit m_document.failed(name + ": " + error.what());
    }
}

} // namespace tensorgraft
