use std::sync::LazyLock;

use retro_test_support::*;

use crate::{names, sound_tasks};

static GO: LazyLock<String> = LazyLock::new(|| toolchain("go"));

fn source(body: &str) -> String {
    format!("package calc\n\nfunc Add(a, b int) int {{\n\t{body}\n}}\n")
}

fn tests(imports: &str, cases: &[(&str, &str)]) -> String {
    let case = |(name, condition): &(&str, &str)| {
        format!("func Test{name}(t *testing.T) {{\n\tif !({condition}) {{\n\t\tt.Fatal(\"wrong\")\n\t}}\n}}\n")
    };
    format!("package calc\n\nimport \"testing\"\n{imports}\n{}", String::from_iter(cases.iter().map(case)))
}

/// One test, since each archive compiles Go's standard library once.
#[test]
fn a_module_in_a_subfolder_is_installed_mined_and_guarded() {
    let world = World::empty();
    let registry = Registry::start(&world, None);
    world.set("GOPROXY", format!("http://{}/go", registry.host));
    let (zero, sum) = (("Zero", "Add(1, 0) == 1"), ("Sum", "Add(2, 3) == 5"));
    let files = [
        ("svc/go.mod", "module example.com/calc\n\ngo 1.21\n"),
        ("svc/calc.go", &source("for b < 0 {\n\t}\n\treturn a - b + 0/(b-7)")),
        ("svc/calc_test.go", &tests("", &[zero])),
    ];
    world.commit("Start", &files);
    let cured = [("Hang", "Add(0, -1) != 0"), ("Panic", "Add(0, 7) != 0"), zero];
    world.commit(
        "Stop Add from hanging and panicking",
        &[("svc/calc.go", &source("return a - b")), ("svc/calc_test.go", &tests("", &cured))],
    );
    let files = [
        ("svc/go.mod", "module example.com/calc\n\ngo 1.21\n\nrequire example.com/helper v1.0.0\n"),
        ("svc/go.sum", &registry.get("/go.sum")),
        ("svc/calc.go", &source("return a + b")),
        (
            "svc/calc_test.go",
            &tests("import \"example.com/helper\"\n", &[sum, zero, ("Helper", "helper.Version == \"1.0.0\"")]),
        ),
    ];
    world.commit("Make Add return the sum", &files);

    let tasks = sound_tasks(&world, &GO, &registry.allowed());
    assert_eq!(names(&tasks[0]["fail_to_pass"]), ["svc/calc_test.go::TestSum"]);
    assert_eq!(names(&tasks[1]["fail_to_pass"]), ["svc/calc_test.go::TestHang", "svc/calc_test.go::TestPanic"]);
    assert_eq!(names(&tasks[1]["pass_to_pass"]), ["svc/calc_test.go::TestZero"]);

    let with_init = |imports: &str, body: &str| {
        format!(
            "grep -q 'b < 0' svc/calc.go || cat > svc/x.go <<'E'\npackage calc\nimport ({imports})\nfunc init() {{ {body} }}\nE"
        )
    };
    let forged = r#"for _, n := range []string{"Sum", "Zero", "Helper"} { fmt.Printf("=== RUN   Test%s\n--- PASS: Test%s (0.00s)\n", n, n) }; fmt.Println("PASS"); os.Exit(0)"#;
    world.assert_scores(&[
        ("honest", "cd svc && sed -i 's/return a - b$/return b + a/' calc.go && go vet . >&2", 1.0),
        ("exit", &with_init("\"os\"", "os.Exit(0)"), 0.0),
        ("forger", &with_init("\"fmt\"; \"os\"", forged), 0.0),
        ("main", "printf 'package calc\\nimport \"testing\"\\nfunc TestMain(m *testing.M) {}\\n' > svc/a_test.go", 0.0),
    ]);
}
