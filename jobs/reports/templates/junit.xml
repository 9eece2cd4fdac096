{% macro counts(cases) -%}
tests="{{ cases|length }}"
  {%- for mark, attribute in [["failure", "failures"], ["error", "errors"], ["skipped", "skipped"]] %} {{ attribute }}="{{ cases|selectattr("mark", "eq", mark)|list|length }}"{% endfor %}
{%- endmacro %}
<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="{{ name }}">
{% for suite in suites %}
  <testsuite name="{{ suite.name }}" {{ counts(suite.cases) }}>
  {% for case in suite.cases %}
    <testcase classname="{{ suite.name }}" name="{{ case.name }}" time="{{ case.seconds }}"
    {%- if case.mark %}><{{ case.mark }} message="{{ case.message }}"/></testcase>{% else %}/>{% endif +%}
  {% endfor %}
  </testsuite>
{% endfor %}
</testsuites>
