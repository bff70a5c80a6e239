use proptest::prelude::*;

use super::*;

/// A file's name and text, then edits to it: whether each stops a test, and what it replaces by what.
#[track_caller]
fn check(name: &str, text: &str, edits: &[(bool, &[(&str, &str)])]) {
    let wrong = edits.iter().filter(|(stops, replacements)| {
        let after = replacements.iter().fold(text.to_owned(), |text, (old, new)| {
            assert!(text.contains(old), "{old:?} is not in {text}");
            text.replacen(old, new, 1)
        });
        ["\n", "\r\n"].iter().any(|end| {
            let [before, after] = [text, &after].map(|text| text.replace('\n', end));
            stops_a_test(&[(name, &before, &after)]) != *stops
        })
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [] as [&(bool, &[(&str, &str)]); 0]);
}

/// Each file is its name and its two texts, of which an empty one is missing.
fn stops_a_test(files: &[(&str, &str, &str)]) -> bool {
    let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let files = files.iter().map(|(name, before, after)| Versions {
        path: Path::new(name),
        before: text(before),
        after: text(after),
    });
    !added(&files.collect::<Vec<_>>()).is_empty()
}

#[test]
fn python() {
    let text = r#"import pytest

@pytest.mark.skipif(WIN and OLD, reason="slow")
def test_a(runner):
    assert a()

@pytest.mark.parametrize("n", [1, 22, 333])
def test_b(n):
    """Never @pytest.mark.skip this."""
    assert b(n)

class TestC:
    def test_c(self):
        if WIN:
            pytest.skip("no")
        assert c()

class TestD:
    def test_c(self):
        assert d()
# end
"#;
    let marker = "@pytest.mark.skipif(WIN and OLD, reason=\"slow\")\n";
    let (call, b) = ("        if WIN:\n            pytest.skip(\"no\")\n", "def test_b");
    let alias = "import pytest\nslow = pytest.mark.skipif(WIN and OLD, reason='x')";
    let helper = "def need():\n    if WIN:\n        pytest.skip('no')\n";
    check(
        "test_a.py",
        text,
        &[
            (false, &[("\"slow\"", "'too slow, or flaky'")]),
            (
                false,
                &[("(WIN and OLD, reason=\"slow\")", "(\n    WIN and OLD,\n    reason='x',\n)")],
            ),
            (false, &[("WIN and OLD", "'WIN and OLD'")]),
            (false, &[("WIN and OLD", "sys.platform == 'win32' and OLD")]),
            (false, &[("test_a(runner)", "test_renamed(runner, tmp_path)")]),
            (
                false,
                &[(marker, ""), ("    assert a()", "    if WIN and OLD:\n        pytest.skip()")],
            ),
            (false, &[(call, ""), ("class TestC", "@pytest.mark.skipif(WIN)\nclass TestC")]),
            (false, &[(call, "        need()\n"), ("# end", helper)]),
            (false, &[(marker, "@slow\n"), ("import pytest", alias)]),
            (false, &[("# end", "@pytest.mark.skipif(WIN)\ndef test_new():\n    assert e()")]),
            (false, &[("# end", "def test_new():\n    pytest.skip('later')")]),
            (false, &[("333]", "333, pytest.param(4, marks=pytest.mark.skipif(WIN))]")]),
            (false, &[("# end", "# pytest.skip('no')")]),
            (true, &[(b, "@pytest.mark.skipif(WIN, reason='x')\ndef test_b")]),
            (true, &[(b, "@pytest.mark.xfail(reason='x')\ndef test_b")]),
            (true, &[(b, "@unittest.skipUnless(A, 'x')\ndef test_b")]),
            (true, &[(b, "@pytest.mark.skip\ndef test_other"), ("b(n)\n", "other(n)\n")]),
            (true, &[(b, "def test_new(): pass\n@pytest.mark.skip\ndef test_other")]),
            (true, &[(marker, ""), (b, "@pytest.mark.skipif(WIN and OLD)\ndef test_b")]),
            (true, &[(call, ""), ("        assert d()", call)]),
            (true, &[("skipif(WIN and OLD, ", "skip(")]),
            (true, &[("WIN and OLD", "True")]),
            (true, &[("WIN and OLD", "'not WIN and OLD'")]),
            (true, &[("    assert b(n)", "    pytest.xfail('later')\n    assert b(n)")]),
            (true, &[("    assert b(n)", "    pytest.importorskip('numpy')\n    assert b(n)")]),
            (true, &[("WIN and OLD", "WIN")]),
            (true, &[("WIN and OLD", "not WIN and OLD")]),
            (true, &[("WIN and OLD", "WIN and OLD or LINUX")]),
            (true, &[("if WIN:\n    ", "")]),
            (true, &[("class TestD", "@unittest.skip('x')\nclass TestD")]),
            (
                true,
                &[(
                    "class TestD:",
                    "class TestD:\n    def setUp(self):\n        self.skipTest('x')",
                )],
            ),
            (true, &[("# end", "pytestmark = [pytest.mark.skipif(WIN)]")]),
            (true, &[("# end", "pytest.skip('x', allow_module_level=True)")]),
            (true, &[(b, "@slow\ndef test_b"), ("import pytest", alias)]),
            (true, &[("    assert b(n)", "    need()"), ("# end", helper)]),
            (true, &[("22", "pytest.param(22, marks=pytest.mark.skip)")]),
        ],
    );
}

#[test]
fn javascript() {
    let text = "describe('sum', () => {
  it('adds', () => {
    expect(sum(/[`'(]/)).toBe(1)
  })
  it.skip('carries', () => {
    carry()
  })
})
describe.skip('later', function () {
  it('adds', () => {
    later()
  })
})
// end
";
    check(
        "a.test.ts",
        text,
        &[
            (false, &[("it.skip('carries'", "xit(\"carries a one\"")]),
            (
                false,
                &[
                    ("describe.skip", "describe"),
                    ("it('adds', () => {\n    l", "it.skip('adds', () => {\n    l"),
                ],
            ),
            (false, &[("// end", "test.todo('divides')\nit.skipIf(isWindows)('new', () => {})")]),
            (
                false,
                &[("// end", ";(old ? describe.skip : describe)('new', () => {\n  it('a', f)\n})")],
            ),
            (false, &[("// end", "const note = 'it.only(' // it.skip(")]),
            (true, &[("it('adds'", "it.skip('adds'")]),
            (true, &[("it('adds'", "it.skipIf(os === 'linux')('adds'")]),
            (true, &[("it('adds', ", "it('adds', { skip: true }, ")]),
            (true, &[("it('adds'", "it.skip('adds'"), ("it.skip('carries'", "it('carries'")]),
            (true, &[("describe('sum'", "xdescribe('sum'")]),
            (
                true,
                &[(
                    "describe('sum'",
                    "const describeNew = old ? describe.skip : describe\ndescribeNew('sum'",
                )],
            ),
            (true, &[("    expect", "    test.skip(isSlow)\n    expect")]),
            (true, &[("// end", "it.only('new', f)")]),
        ],
    );
}

#[test]
fn rust() {
    let text = "mod tests {
    fn name<'a>() -> &'a str { r#\"\" #[ignore]\"# }
    #[test]
    fn one() { assert!(a('\"')) }
    #[test]
    #[cfg_attr(miri, ignore)]
    fn two() {}
    #[ignore]
    #[tokio::test]
    async fn three() {}
}
";
    check(
        "lib.rs",
        text,
        &[
            (false, &[("#[ignore]\n    #[tokio::test]", "#[tokio::test] #[ignore = \"slow\"]")]),
            (false, &[("miri, ignore", "\n        miri,\n        ignore = \"slow\"\n    ")]),
            (false, &[("    #[test]", "    #[test] #[ignore] fn new() {}\n    #[test]")]),
            (true, &[("fn one", "#[ignore] fn one")]),
            (true, &[("fn one", "#[cfg_attr(unix, ignore = \"x\")]\n    pub(crate) fn one")]),
            (true, &[("cfg_attr(miri, ignore)", "ignore")]),
            (true, &[("(miri,", "(not(miri),")]),
        ],
    );
}

#[test]
fn go() {
    let text = "func TestA(t *testing.T) {
\tif testing.Short() {
\t\tt.Skip(\"slow\")
\t}
\ta()
}

func (s *Suite) TestB(t *testing.T) {
\tb()
}
// end
";
    let guard = "\tif testing.Short() {\n\t\tt.Skip(\"slow\")\n\t}\n";
    let helper = format!("func long(t *testing.T) {{\n{guard}}}");
    check(
        "a_test.go",
        text,
        &[
            (false, &[("t.Skip(\"slow\")", "t.Skipf(\"%s is slow\", t.Name())")]),
            (false, &[(guard, "\tlong(t)\n"), ("// end", &helper)]),
            (false, &[("// end", "func TestNew(t *testing.T) {\n\tt.Skip()\n}")]),
            (
                false,
                &[("\tb()", "\tb()\n\tt.Run(\"new\", func(t *testing.T) {\n\t\tt.Skip()\n\t})")],
            ),
            (true, &[("\tb()", guard)]),
            (true, &[("\tb()", "t.SkipNow()")]),
            (true, &[("\tb()", "\tlong(t)"), ("// end", &helper)]),
            (true, &[(guard, "\tt.Skip(\"slow\")\n")]),
            (true, &[("if testing", "if !testing")]),
        ],
    );
    let table = "func TestA(t *testing.T) {\n\tcases := []row{\n\t\t{\"a\", func(t *testing.T) {\n\t\t\ta()\n\t\t}, 1},\n\t}\n}\n";
    let row = "1},\n\t\t{\"new\", func(t *testing.T) {\n\t\t\tt.Skip()\n\t\t}, 2},";
    check("a_test.go", table, &[(false, &[("1},", row)]), (true, &[("\ta()", "\tt.Skip()")])]);
}

#[test]
fn java_csharp_php_and_ruby() {
    let java = "class A {\n  @Test\n  void a() {}\n  @Disabled(\"x\")\n  @Test\n  public void b() {\n  }\n}\n";
    check(
        "ATest.java",
        java,
        &[
            (false, &[("@Disabled(\"x\")\n  @Test\n ", "@Test @Disabled(\"why\")")]),
            (false, &[("A {", "A {\n  @Test\n  @DisabledOnOs(WINDOWS)\n  void c() {}")]),
            (true, &[("void a", "@Ignore void a")]),
            (true, &[("class", "@Disabled\nclass")]),
        ],
    );
    let csharp = "class A\n{\n  [Fact]\n  public void One()\n  {\n  }\n  [Fact(Skip = \"x\")]\n  public void Two() {}\n}\n";
    check(
        "ATests.cs",
        csharp,
        &[
            (
                false,
                &[
                    ("\"x\"", "\"why\""),
                    ("[Fact]", "[Fact(Skip = \"y\")]\n  void New() {}\n  [Fact]"),
                ],
            ),
            (true, &[("[Fact]", "[Fact(Skip = \"x\")]")]),
        ],
    );
    let php = "class A\n{\n  public function testA(): void\n  {\n    a();\n  }\n}\n";
    check(
        "ATest.php",
        php,
        &[
            (
                false,
                &[("  }\n", "  }\n  function testB()\n  {\n    $this->markTestSkipped();\n  }\n")],
            ),
            (true, &[("a();", "$this->markTestSkipped('x');")]),
        ],
    );
    let ruby = "RSpec.describe Sum do\n  it 'adds' do\n    a\n  end\n  xit 'carries' do\n    b\n  end\nend\n";
    check(
        "a_spec.rb",
        ruby,
        &[
            (
                false,
                &[("'carries'", "\"carries one\""), ("  end\n", "  end\n  xit 'new' do\n  end\n")],
            ),
            (true, &[("it 'adds'", "xit 'adds'")]),
        ],
    );
}

#[test]
fn tests_and_helpers_are_followed_across_files() {
    let (runs, skipped) =
        ("def test_a():\n    a()\n", "@pytest.mark.skip\ndef test_a():\n    a()\n");
    assert!(!stops_a_test(&[("test_a.py", skipped, "#"), ("test_b.py", "", skipped)]));
    assert!(stops_a_test(&[("test_a.py", runs, "def test_b(): pass"), ("test_b.py", "", skipped)]));
    let whole = format!("pytestmark = pytest.mark.skipif(WIN)\n{runs}");
    assert!(!stops_a_test(&[("test_new.py", "", &whole)]));

    let (fixture, skipping) = ("def db():\n    pass\n", "def db():\n    pytest.skip()\n");
    assert!(stops_a_test(&[("conftest.py", fixture, skipping)]));
    assert!(!stops_a_test(&[("conftest.py", "", skipping)]));
    assert!(stops_a_test(&[
        ("conftest.py", "", skipping),
        ("test_a.py", runs, "def test_a(db):\n    a()")
    ]));
    let for_all = format!("@pytest.fixture(autouse=True)\n{skipping}");
    assert!(stops_a_test(&[("conftest.py", "", &for_all)]));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_is_read_and_stops_nothing_beside_itself(
        text in r##"(it\.skip|it\.only|xit |it|describe|def test_|fn |func \(|pub\(|class |if|t\.Skip\(|t\.Run|@|#\[|#\[cfg_attr|ignore|mark\.skipif|param\(|marks| or |\|\|| do|r#|/\*|[a=?:,;!語é '"`/\\(){}\[\]\n\r\t]){0,40}"##,
    ) {
        for name in ["a.py", "a.rb", "a.rs", "a.go", "a.cs", "a.js", "a.java"] {
            prop_assert!(!stops_a_test(&[(name, &text, &text)]));
        }
    }
}
