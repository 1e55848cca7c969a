//! What a script did, with assertions that show all of it when they fail.

pub struct Output {
    pub script: String,
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn check(&self, holds: bool, expectation: &str) -> &Self {
        let Self { script, status, stdout, stderr } = self;
        assert!(
            holds,
            "expected {expectation}\n--- script\n{script}\n--- status {status}, stdout\n{stdout}\n--- stderr\n{stderr}"
        );
        self
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        self.check(self.status == status, &format!("exit status {status}"))
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        self.exits(0)
    }

    /// A time-out is not a death.
    #[track_caller]
    pub fn dies(&self) -> &Self {
        self.check(![0, 124].contains(&self.status), "a failure")
    }

    pub fn count(&self, text: &str) -> usize {
        self.stdout.matches(text).count() + self.stderr.matches(text).count()
    }

    #[track_caller]
    pub fn has(&self, text: &str) -> &Self {
        self.check(self.count(text) > 0, &format!("`{text}`"))
    }

    #[track_caller]
    pub fn times(&self, times: usize, text: &str) -> &Self {
        self.check(self.count(text) == times, &format!("`{text}` {times} times"))
    }

    /// Like `times`, on stdout alone.
    #[track_caller]
    pub fn shows(&self, times: usize, text: &str) -> &Self {
        self.check(self.stdout.matches(text).count() == times, &format!("`{text}` {times} times on stdout"))
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        self.times(0, text)
    }

    #[track_caller]
    pub fn prints(&self, stdout: &str) -> &Self {
        self.check(self.stdout.trim() == stdout, &format!("exactly `{stdout}` on stdout"))
    }

    /// The numbers that follow each `label` on stdout.
    pub fn numbers(&self, label: &str) -> Vec<u64> {
        let leading = |rest: &str| rest.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        self.stdout.split(label).skip(1).filter_map(leading).collect()
    }

    #[track_caller]
    pub fn number(&self, label: &str) -> u64 {
        let found = self.numbers(label);
        self.check(!found.is_empty(), &format!("a number after `{label}`"));
        found[0]
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        let parsed = serde_json::from_str(&self.stdout);
        self.check(parsed.is_ok(), "JSON on stdout");
        parsed.unwrap()
    }
}
